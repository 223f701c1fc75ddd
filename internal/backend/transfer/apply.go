package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fstree"
	"sbx/internal/text/lazy"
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
// meanwhile. It saves the files of the others in keepDir, after which it names new branches. After an error, or a crash, the same
// changes can be received and applied again.
func (d *Delivery) Apply(ctx context.Context, mounts []launcher.Placed, keepDir string) ([]LeftOut, error) {
	a := &applier{mounts: map[string]launcher.Placed{}, trees: map[treeKey]*tree{}, modes: map[string]fs.FileMode{}, keepDir: keepDir}
	for _, m := range mounts {
		if m.Kind != launcher.Link {
			a.mounts[m.Path] = m
		}
	}
	defer a.close()
	changes := a.reconcileGit(d.changes)
	for _, c := range slices.Backward(changes) {
		if c.Gone {
			a.try(ctx, c)
		}
	}
	for _, c := range changes {
		if !c.Gone {
			a.try(ctx, c)
		}
	}
	a.setModes()
	return a.leftOut, a.err
}

type applier struct {
	mounts  map[string]launcher.Placed
	trees   map[treeKey]*tree
	modes   map[string]fs.FileMode // for directories, once all is in them
	keepDir string

	leftOut  []LeftOut
	keptDirs int // at most so many were made in keepDir
	err      error
}

// A tree is the host's side of a Writable mount.
type tree struct {
	root fstree.Dir
	// closed has the files at which other mounts lie, and pinned the directories above those. They
	// go by identity, since a file system may know a name by several spellings.
	closed, pinned map[identity]bool
}

// A treeKey has the host's directory too. For the mount of a file that is the file's
// parent, which no path below the mount may reach.
type treeKey struct{ at, dir string }

func (a *applier) close() {
	for _, t := range a.trees {
		_ = t.root.Close()
	}
}

// mountOf returns the Writable mount that holds the path of a change.
func (a *applier) mountOf(name string) (launcher.Placed, error) {
	for at := name; at != ""; at = at[:strings.LastIndexByte(at, '/')] {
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
	if t := a.trees[treeKey{at, dir}]; t != nil {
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
	a.trees[treeKey{at, dir}] = t
	return t, nil
}

// open finds the place of a path on the host. It follows no link, and enters no other mount.
// With makeDirs it makes the directories above, which git removes whenever they are empty.
func (a *applier) open(name string, makeDirs bool) (o opened, err error) {
	m, err := a.mountOf(name)
	if err != nil {
		return o, err
	}
	top, below := m.Source, strings.TrimPrefix(name, m.Path+"/")
	if name == m.Path { // which only the mount of a file lets change
		if info, err := fstree.Lstat(m.Source); err != nil || !info.Mode.IsRegular() {
			return o, cmp.Or(err, ErrClosed)
		}
		top, below, o.outside = filepath.Dir(m.Source), filepath.Base(m.Source), true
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
	for i, step := range names[:len(names)-1] {
		parent := o.dir
		if makeDirs && gitDirOf(m.Path+"/"+strings.Join(names[:i+1], "/")) != "" {
			_ = unix.Mkdirat(parent.Fd(), step, 0o777) // or it is there
		}
		o.dir, err = parent.OpenDir(step)
		if _ = parent.Close(); fstree.Vanished(err) {
			return o, ErrConflict
		} else if err != nil {
			return o, err
		} else if info, err := o.dir.Lstat(""); err != nil || o.closed[identify(info)] {
			return o, errors.Join(cmp.Or(err, ErrClosed), o.dir.Close())
		}
	}
	o.name = names[len(names)-1]
	return o, nil
}

func (a *applier) change(ctx context.Context, c received) error {
	if c.Mode.Type() == fs.ModeIrregular {
		return errTooDeep
	} else if _, isMount := a.mounts[c.path]; isMount && !c.isFile() && (c.Gone || !c.Mode.IsDir()) {
		return ErrClosed
	}
	o, err := a.open(c.path, !c.Gone)
	if c.Gone && errors.Is(err, ErrConflict) {
		return nil // with its directory
	} else if err != nil {
		return err
	}
	defer o.dir.Close()

	info, now, err := o.read(c.path)
	wanted := c.content()
	if now != "" && c.Was != "" && c.Mode == c.WasMode && c.Mode.Type() == info.Mode.Type() {
		c.Mode = info.Mode & plainMode // only the user may have changed it
	}
	switch id := identify(info); {
	case err != nil:
		return err
	case now != "" && (o.closed[id] || o.pinned[id] && wanted != now), a.mounts[c.path].Path != "" && now != "" && info.Mode.Type() != c.Mode.Type():
		return ErrClosed
	case now == wanted && (c.Gone || info.Mode.Perm() == c.Mode.Perm() || c.Mode.Type() == fs.ModeSymlink):
		return nil
	case now == "" && c.Mode.Type() != c.WasMode.Type(): // an earlier attempt has removed the old one, or the user has too
	case now == incomparable, now != wanted && now != c.Was:
		return ErrConflict
	case now == wanted && c.Mode.IsDir():
		a.modes[c.path] = c.Mode.Perm()
		return nil
	}
	if parent, err := o.dir.Lstat(""); err == nil && !o.outside && parent.Mode&0o300 != 0o300 && o.dir.Chmod(parent.Mode|0o300) == nil {
		defer func() { _ = o.dir.Chmod(parent.Mode) }()
	}
	if err = o.replace(ctx, c, info); err == nil && !c.Gone && c.Mode.IsDir() {
		a.modes[c.path] = c.Mode.Perm()
	}
	return err
}

func (a *applier) setModes() {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(a.modes))) {
		if o, err := a.open(name, false); err == nil {
			if info, err := o.dir.Lstat(o.name); err == nil && info.Mode.IsDir() {
				_ = o.dir.Lchmod(o.name, a.modes[name]|info.Mode&(fs.ModeSetgid|fs.ModeSticky)) // not every file system has modes
			}
			_ = o.dir.Close()
		}
	}
}

// try makes a change, or else notes why not and keeps its file. After an error it does nothing.
func (a *applier) try(ctx context.Context, c received) {
	if a.err = cmp.Or(a.err, ctx.Err()); a.err != nil {
		return
	}
	switch err := a.change(ctx, c); {
	case err == nil:
	case errors.Is(err, ErrConflict) && gitDirOf(c.path) != "" && !isGitState(c.path): // a log, or an object that both have
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT), ctx.Err() != nil:
		a.err = fmt.Errorf("%s: %w", printable.Word(c.path), cmp.Or(ctx.Err(), err))
	default:
		if a.leftOut = append(a.leftOut, LeftOut{c.path, err}); c.isFile() {
			a.err = a.keep(c)
		}
	}
}

// maxKeptDirs bounds the directories of kept files, for which Receive has counted no disk.
const maxKeptDirs = 50_000

// activeName matches the names by which git takes a directory for a repository, or a shell for one
// with settings. It matches their escaped forms too, so that no two paths become one.
var activeName = lazy.Regexp(`(?i)/(_*(\.|head$))`)

// keep saves a file under its path, or else under its number.
func (a *applier) keep(c received) error {
	if err := os.MkdirAll(a.keepDir, 0o700); err != nil {
		return err
	}
	to := filepath.Join(a.keepDir, activeName().ReplaceAllString(c.path, "/_$1"))
	if _, err := os.Lstat(filepath.Dir(to)); err != nil && !fstree.IsTooDeep(c.path) && a.keptDirs < maxKeptDirs {
		a.keptDirs += strings.Count(c.path, "/")
		_ = os.MkdirAll(filepath.Dir(to), 0o700) // or the next call fails
	}
	if os.Rename(c.file, to) == nil {
		return nil
	}
	return os.Rename(c.file, filepath.Join(a.keepDir, filepath.Base(c.file)))
}
