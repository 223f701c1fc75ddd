package transfer

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
	"sbx/internal/text/printable"
	"sbx/launcher"
)

// A LeftOut is a change that was not made.
type LeftOut struct {
	Path string
	Why  error
}

// The reasons for which a change is left out, besides a failure to make it.
var (
	ErrClosed   = errors.New("it is read-only, protected or hidden")
	ErrConflict = errors.New("it was changed here too")
	errTooDeep  = errors.New("it lies too deep")
)

// Apply makes the changes that mounts allow, and that undo nothing which was changed here
// meanwhile. It saves the files of the others in keepDir. It can be repeated after an error.
func (d *Delivery) Apply(ctx context.Context, mounts []launcher.Placed, keepDir string) ([]LeftOut, error) {
	a := &applier{mounts: map[string]launcher.Placed{}, trees: map[string]*tree{}, modes: map[string]fs.FileMode{}, keepDir: keepDir}
	for _, m := range mounts {
		if m.Kind != launcher.Link {
			a.mounts[m.Path] = m
		}
	}
	defer a.close()
	var indexes []received
	for _, c := range slices.Backward(d.changes) {
		if c.Gone {
			a.try(c, a.change(ctx, c))
		}
	}
	for _, c := range d.changes {
		if c.Gone {
			continue
		} else if err := a.change(ctx, c); errors.Is(err, ErrConflict) && isGitIndex(c) {
			indexes = append(indexes, c)
		} else {
			a.try(c, err)
		}
	}
	// An editor's `git status` rewrites the index, which must not keep out that of a new commit.
	for _, c := range indexes {
		if slices.ContainsFunc(a.leftOut, func(l LeftOut) bool { return errors.Is(l.Why, ErrConflict) && fstree.Within(l.Path, path.Dir(c.path)) }) {
			a.try(c, ErrConflict)
		} else {
			c.Was = anything
			a.try(c, a.change(ctx, c))
		}
	}
	a.setModes()
	return a.leftOut, cmp.Or(ctx.Err(), a.err)
}

// anything is the Was of a change that is made whatever is there.
const anything wire.Name = "*"

func isGitIndex(c received) bool {
	return c.isFile() && path.Base(c.path) == "index" && strings.Contains(c.path, ".git/")
}

type applier struct {
	mounts  map[string]launcher.Placed
	trees   map[string]*tree
	modes   map[string]fs.FileMode // for directories, once all is in them
	keepDir string

	leftOut []LeftOut
	err     error
}

// A tree is the host's side of a Writable mount.
type tree struct {
	root fstree.Dir
	// closed has the files at which other mounts lie, and pinned the directories above those. They
	// go by identity, since a file system may know a name by several spellings.
	closed, pinned map[identity]bool
}

type identity struct{ device, inode uint64 }

func identify(info fstree.Info) identity { return identity{info.Device, info.ID.Inode} }

func (a *applier) close() {
	for _, t := range a.trees {
		_ = t.root.Close()
	}
}

// mountOf returns the Writable mount that holds the path of a change.
func (a *applier) mountOf(name string) (launcher.Placed, error) {
	for at := name; at != "/"; at = path.Dir(at) {
		if m, ok := a.mounts[at]; ok && m.Kind != launcher.Writable {
			break
		} else if ok && m.Anchor == "" {
			return m, nil
		}
	}
	return launcher.Placed{}, ErrClosed
}

// treeAt opens the directory dir of the host, which the sandbox has at the path at.
func (a *applier) treeAt(at, dir string) (_ *tree, err error) {
	if t := a.trees[at]; t != nil {
		return t, nil
	}
	t := &tree{closed: map[identity]bool{}, pinned: map[identity]bool{}}
	if t.root, err = fstree.OpenReal(dir); err != nil {
		return nil, err
	}
	for _, m := range a.mounts {
		if below, ok := strings.CutPrefix(m.Path, at+"/"); ok {
			if info, err := fstree.Lstat(dir + "/" + below); err == nil && m.Kind == launcher.Writable && m.Anchor != "" {
				t.pinned[identify(info)] = true
			} else if err == nil {
				t.closed[identify(info)] = true
			}
		}
	}
	a.trees[at] = t
	return t, nil
}

// An opened path is a name in a directory of the host.
type opened struct {
	*tree
	dir  fstree.Dir
	name string
}

// open finds the place of a path on the host. It follows no link, and enters no other mount.
func (a *applier) open(name string) (o opened, err error) {
	m, err := a.mountOf(name)
	if err != nil {
		return o, err
	}
	top, below := m.Source, strings.TrimPrefix(name, m.Path+"/")
	if name == m.Path { // which only the mount of a file lets change
		if info, err := fstree.Lstat(m.Source); err != nil || !info.Mode.IsRegular() {
			return o, ErrClosed
		}
		top, below = filepath.Dir(m.Source), filepath.Base(m.Source)
	} else if fstree.IsTooDeep(below) {
		return o, errTooDeep
	}
	if o.tree, err = a.treeAt(m.Path, top); err != nil {
		return o, err
	}
	if o.dir, err = o.root.OpenDir("."); err != nil {
		return o, err
	}
	names := strings.Split(below, "/")
	for _, step := range names[:len(names)-1] {
		parent := o.dir
		o.dir, err = parent.OpenDir(step)
		if _ = parent.Close(); fstree.Vanished(err) {
			return o, ErrConflict
		} else if err != nil {
			return o, err
		} else if info, err := o.dir.Lstat(""); err != nil || o.closed[identify(info)] {
			return o, errors.Join(ErrClosed, o.dir.Close())
		}
	}
	o.name = names[len(names)-1]
	return o, nil
}

func (a *applier) change(ctx context.Context, c received) error {
	if err := ctx.Err(); err != nil {
		return err
	} else if c.Mode.Type() == fs.ModeIrregular {
		return errTooDeep
	} else if _, isMount := a.mounts[c.path]; isMount && !c.isFile() && (c.Gone || !c.Mode.IsDir()) {
		return ErrClosed
	}
	o, err := a.open(c.path)
	if c.Gone && errors.Is(err, ErrConflict) {
		return nil // with its directory
	} else if err != nil {
		return err
	}
	defer o.dir.Close()

	info, now, err := o.read()
	wanted := content(c.Mode, c.sum, string(c.Target))
	if c.Gone {
		wanted = ""
	}
	switch id := identify(info); {
	case err != nil:
		return err
	case now != "" && (o.closed[id] || o.pinned[id] && wanted != now), a.mounts[c.path].Path != "" && now != "" && info.Mode.Type() != c.Mode.Type():
		return ErrClosed
	case now == wanted && (c.Gone || info.Mode.Perm() == c.Mode.Perm() || c.Mode.Type() == fs.ModeSymlink):
		return nil
	case now != wanted && now != c.Was && c.Was != anything:
		return ErrConflict
	case now == wanted && c.Mode.IsDir():
		a.modes[c.path] = c.Mode.Perm()
		return nil
	}
	if parent, err := o.dir.Lstat(""); err == nil && parent.Mode&0o300 != 0o300 && o.dir.Chmod(parent.Mode|0o300) == nil {
		defer func() { _ = o.dir.Chmod(parent.Mode) }()
	}
	if err = o.replace(ctx, c, now != "", info.Mode.IsDir()); err == nil && !c.Gone && c.Mode.IsDir() {
		a.modes[c.path] = c.Mode.Perm()
	}
	return err
}

// read returns what is there now. Its content is "" if there is nothing.
func (o opened) read() (info fstree.Info, _ wire.Name, err error) {
	var sum, target string
	switch info, err = o.dir.Lstat(o.name); {
	case errors.Is(err, fs.ErrNotExist):
		return info, "", nil
	case err != nil:
	case info.Mode.IsRegular():
		sum = sumOf(o.dir.OpenFile(o.name))
	case info.Mode.Type() == fs.ModeSymlink:
		target, err = o.dir.Readlink(o.name)
	}
	return info, content(info.Mode, sum, target), err
}

func (o opened) replace(ctx context.Context, c received, exists, isDir bool) error {
	if exists && (isDir || !c.isFile()) {
		flags := 0
		if isDir {
			flags = unix.AT_REMOVEDIR
		}
		switch err := unix.Unlinkat(o.dir.Fd(), o.name, flags); {
		case errors.Is(err, unix.ENOTEMPTY) && c.Gone: // it stays for what is new in it
			return nil
		case errors.Is(err, unix.ENOTEMPTY):
			return ErrConflict
		case err != nil:
			return err
		}
	}
	switch {
	case c.Gone:
		return nil
	case c.Mode.IsDir():
		return unix.Mkdirat(o.dir.Fd(), o.name, 0o700)
	case c.isFile():
		return o.write(ctx, c)
	}
	return unix.Symlinkat(string(c.Target), o.dir.Fd(), o.name)
}

// write puts a whole file in place, or none.
func (o opened) write(ctx context.Context, c received) error {
	from, err := os.Open(c.file)
	if err != nil {
		return err
	}
	defer from.Close()
	temporary := ".sbx-" + rand.Text()
	fd, err := unix.Openat(o.dir.Fd(), temporary, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	to := os.NewFile(uintptr(fd), o.name)
	// A time from a clock that is ahead would keep make from building the file again.
	err = errors.Join(fstree.CopyFile(ctx, to, from), to.Chmod(c.Mode.Perm()), fstree.SetModified(to, min(c.Modified, time.Now().UnixNano())), to.Close())
	if err == nil {
		err = unix.Renameat(o.dir.Fd(), temporary, o.dir.Fd(), o.name)
	}
	if err != nil {
		_ = unix.Unlinkat(o.dir.Fd(), temporary, 0)
	}
	return err
}

func (a *applier) setModes() {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(a.modes))) {
		if o, err := a.open(name); err == nil {
			if info, err := o.dir.Lstat(o.name); err == nil && info.Mode.IsDir() {
				_ = o.dir.Lchmod(o.name, a.modes[name]|info.Mode&(fs.ModeSetgid|fs.ModeSticky)) // not every file system has modes
			}
			_ = o.dir.Close()
		}
	}
}

// try notes how a change has gone, and keeps the file of one that was not made.
func (a *applier) try(c received, err error) {
	if err == nil {
		return
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, context.Canceled) {
		a.err = cmp.Or(a.err, fmt.Errorf("%s: %w", printable.Word(c.path), err))
		return
	}
	if a.leftOut = append(a.leftOut, LeftOut{c.path, err}); c.isFile() {
		a.err = cmp.Or(a.err, a.keep(c))
	}
}

func (a *applier) keep(c received) error {
	if err := os.MkdirAll(a.keepDir, 0o700); err != nil {
		return err
	}
	// No git is to take the directory for a repository, nor a shell for one with settings.
	to := filepath.Join(a.keepDir, strings.ReplaceAll(c.path, "/.", "/_."))
	if os.MkdirAll(filepath.Dir(to), 0o700) == nil && os.Rename(c.file, to) == nil {
		return nil
	}
	return os.Rename(c.file, filepath.Join(a.keepDir, filepath.Base(c.file)))
}
