package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"sbx/internal/hint"
	"sbx/internal/plan"
)

// maxHashed is the largest file that is hashed as it is copied, so that an editor
// may save it unchanged during the run. noteRest sees to the others.
const maxHashed = 256 << 10

// A copier makes the copy of a tree that has been scanned.
type copier struct {
	ctx     context.Context
	top     int // the copy's root
	workers *errgroup.Group
	pump    pump

	linkMu sync.Mutex
	linked map[[2]uint64][]*node // the names of each file that has several

	progressMu  sync.Mutex
	done, total int
	progress    func(done, total int)
}

func (s *Stage) copyProject(ctx context.Context) error {
	from, err := openTop(s.record.Project.Root)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := openTop(s.tree())
	if err != nil {
		return err
	}
	defer to.Close()
	tree, err := statAt(from.fd, "")
	if err != nil {
		return err
	}
	scan := newScanner(ctx, s.record.Project.Hidden)
	if err := scan.fill(from, tree); err != nil {
		return err
	}
	if err := s.checkRoom(tree); err != nil {
		return err
	}
	s.record.Tree = tree

	c := &copier{top: to.fd, linked: map[[2]uint64][]*node{}, total: scan.entries, progress: s.progress}
	c.workers, c.ctx = errgroup.WithContext(ctx)
	c.workers.SetLimit(min(2*runtime.GOMAXPROCS(0), 8))
	c.workers.Go(func() error { return c.fill(to, from, tree) })
	if err := c.workers.Wait(); err != nil {
		return err
	}
	for _, names := range c.linked {
		for _, n := range names { // each new name moved the change time of them all
			if err := noteStaged(n, to.fd, n.path); err != nil {
				return err
			}
		}
	}
	if err := s.noteRest(ctx, tree); err != nil {
		return err
	}
	s.progress(c.total, c.total)
	return finishFolders(to.fd, tree)
}

// noteRest hashes the copies of git's indexes, and of the smallest of the other
// files that have no Content yet. The rest of .git is large, and no editor saves it.
func (s *Stage) noteRest(ctx context.Context, tree *node) error {
	root, err := os.OpenRoot(s.tree())
	if err != nil {
		return err
	}
	defer root.Close()
	var rest []*node
	for n := range tree.below() {
		switch {
		case !n.isFile() || n.Content != "" || n.Pinned != "":
		case plan.IsIndex(n.path):
			n.Content = contentOf(root, n.path)
		case !plan.InGit(n.path):
			rest = append(rest, n)
		}
	}
	slices.SortStableFunc(rest, func(a, b *node) int { return cmp.Compare(a.Size, b.Size) })
	left := int64(64 << 20) // every staged run waits for this
	for _, n := range rest {
		if left -= n.Size; left < 0 || ctx.Err() != nil {
			break
		}
		n.Content = contentOf(root, n.path)
	}
	return ctx.Err()
}

// checkRoom refuses a tree that will not fit, before any of it is copied.
func (s *Stage) checkRoom(tree *node) error {
	const perEntry = 512
	var data, entries int64
	largest, seen := &node{}, map[[2]uint64]bool{}
	for n := range tree.below() {
		entries += perEntry
		key := [2]uint64{n.device, n.id.Inode}
		if n.Pinned != "" || seen[key] {
			continue
		}
		if n.links > 1 {
			seen[key] = true
		}
		if data += n.used; n.isFile() && n.used > largest.used {
			largest = n
		}
	}
	free, err := freeSpace(s.dir)
	if err != nil || data+entries <= free || entries <= free && s.canReflink(largest) {
		return err
	}
	return hint.With(fmt.Errorf("a copy needs %d MiB, but %s has %d MiB free", (data+entries)>>20+1, s.dir, free>>20),
		"use --stage=overlay, which copies only what the command changes")
}

func (s *Stage) canReflink(n *node) bool {
	from, err := os.OpenFile(filepath.Join(s.record.Project.Root, n.path), readFlags, 0)
	if err != nil {
		return false
	}
	defer from.Close()
	to, err := os.CreateTemp(s.dir, "probe")
	if err != nil {
		return false
	}
	defer os.Remove(to.Name())
	defer to.Close()
	return reflink(int(to.Fd()), int(from.Fd())) == nil
}

// fill copies the entries of n.
func (c *copier) fill(to, from folder, n *node) error {
	for _, child := range n.entries() {
		if err := c.ctx.Err(); err != nil {
			return err
		}
		err := c.entry(to, from, child)
		if errors.Is(err, errVanished) {
			delete(n.Children, child.name)
		} else if _, named := errors.AsType[*fs.PathError](err); named {
			return err
		} else if err != nil {
			return &fs.PathError{Op: "copy", Path: child.path, Err: err}
		}
		c.count()
	}
	return nil
}

var errVanished = errors.New("removed or replaced since the scan")

func vanished(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR)
}

func (c *copier) count() {
	c.progressMu.Lock()
	defer c.progressMu.Unlock()
	if c.done++; c.done%256 == 0 {
		c.progress(c.done, c.total)
	}
}

func (c *copier) entry(to, from folder, n *node) error {
	switch {
	case n.Pinned != "":
		return placeholder(to, n)
	case n.isDir():
		return c.folder(to, from, n)
	case n.isLink():
		if err := unix.Symlinkat(n.Target, to.fd, n.name); err != nil {
			return err
		}
		return errors.Join(unix.UtimesNanoAt(to.fd, n.name, modifiedAt(n.Modified), unix.AT_SYMLINK_NOFOLLOW), noteStaged(n, to.fd, n.name))
	case n.links > 1:
		return c.hardLink(to, from, n)
	}
	return c.file(to, from, n)
}

// placeholder stands for what is not copied. It gives a mount somewhere to go,
// and makes a command fail to read a file rather than think that there is none.
func placeholder(to folder, n *node) error {
	var mode uint32
	if n.Pinned == whyHidden {
		mode = 0o700
	}
	var err error
	switch {
	case n.isDir():
		err = unix.Mkdirat(to.fd, n.name, mode)
	case n.isLink():
		err = unix.Symlinkat(n.Target, to.fd, n.name)
	default:
		var fd int
		if fd, err = create(to, n.name, mode&0o600); err == nil {
			err = unix.Close(fd)
		}
	}
	if err != nil {
		return err
	}
	return noteStaged(n, to.fd, n.name)
}

func create(dir folder, name string, mode uint32) (int, error) {
	return unix.Openat(dir.fd, name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
}

// noteStaged records in n that name in dir is its copy.
func noteStaged(n *node, dir int, name string) error {
	staged, err := statAt(dir, name)
	if err == nil {
		n.Staged, n.StagedChanged = staged.id, staged.Changed
	}
	return err
}

// folder copies n, in another worker if one is free.
func (c *copier) folder(toParent, fromParent folder, n *node) error {
	from, err := openFolder(fromParent.fd, n.name)
	if vanished(err) {
		return errVanished
	} else if err != nil {
		return err
	}
	var to folder
	if err = unix.Mkdirat(toParent.fd, n.name, 0o700); err == nil {
		to, err = openFolder(toParent.fd, n.name)
	}
	if err != nil {
		return errors.Join(err, from.Close())
	}
	work := func() error {
		defer from.Close()
		defer to.Close()
		if err := noteStaged(n, to.fd, ""); err != nil {
			return err
		}
		return c.fill(to, from, n)
	}
	if c.workers.TryGo(work) {
		return nil
	}
	return work()
}

// finishFolders sets modes and times, from the inside out, once nothing more
// has to be put in.
func finishFolders(dir int, n *node) error {
	for _, child := range n.Children {
		if !child.isDir() || child.Pinned != "" {
			continue
		}
		inner, err := openFolder(dir, child.name)
		if err != nil {
			return err
		}
		if err := errors.Join(finishFolders(inner.fd, child), inner.Close()); err != nil {
			return err
		}
	}
	return errors.Join(setModified(dir, n.Modified), unix.Fchmod(dir, rawMode(n.Mode)))
}

func (c *copier) hardLink(to, from folder, n *node) error {
	c.linkMu.Lock()
	defer c.linkMu.Unlock()
	key := [2]uint64{n.device, n.id.Inode}
	var err error
	if names := c.linked[key]; names != nil {
		err = unix.Linkat(c.top, names[0].path, to.fd, n.name, 0)
	} else {
		err = c.file(to, from, n)
	}
	if err == nil && n.Pinned == "" {
		c.linked[key] = append(c.linked[key], n)
	}
	return err
}

func (c *copier) file(toDir, fromDir folder, n *node) error {
	from, err := unix.Openat(fromDir.fd, n.name, readFlags, 0)
	switch {
	case vanished(err):
		return errVanished
	case errors.Is(err, fs.ErrPermission):
		n.Pinned = whyUnreadable
		return placeholder(toDir, n)
	case err != nil:
		return err
	}
	defer unix.Close(from)
	now, err := statAt(from, "")
	if err != nil {
		return err
	}
	if !now.isFile() {
		return errVanished
	}
	n.Mode, n.Size, n.Modified, n.Changed = now.Mode, now.Size, now.Modified, now.Changed
	to, err := create(toDir, n.name, 0o600)
	if err != nil {
		return err
	}
	copied := os.NewFile(uintptr(to), n.path)
	if err = c.pump.copy(c.ctx, to, from, now); err == nil && n.Size <= maxHashed && !plan.IsIndex(n.path) {
		n.Content = plan.ContentSum(io.LimitReader(copied, n.Size))
	}
	// The copy has another owner, whose rights a set-id bit must not lend out.
	return errors.Join(err, unix.Fchmod(to, uint32(n.Mode.Perm())), setModified(to, n.Modified), noteStaged(n, to, ""), copied.Close())
}
