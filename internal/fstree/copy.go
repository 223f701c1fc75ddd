package fstree

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// CopyOptions are the optional parts of a [Copy].
type CopyOptions struct {
	// Progress is called from time to time with the number of entries copied.
	Progress func(done, total int)

	// WantSum says which files get a Copied.Sum. It is called from several
	// goroutines, and once for all the hard links to a file.
	WantSum func(*Entry) bool
}

// Copied describes the copy of an entry, as it was when it was made.
type Copied struct {
	ID      ID
	Changed int64
	Sum     string // "" if it was not wanted, or the copy could not be read
}

// Copy copies tree, which is the scan of the directory from, into the empty
// directory to. It keeps modes, modification times, holes and hard links, but
// takes the set-id bits off files. A skipped entry gets an empty placeholder.
//
// Copy brings tree up to date: entries that have vanished since the scan are
// dropped, and each file gets the Info that it had when it was read.
func Copy(ctx context.Context, to, from string, tree *Entry, opts CopyOptions) error {
	source, err := openRoot(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := openRoot(to)
	if err != nil {
		return err
	}
	defer target.Close()

	c := &copier{CopyOptions: opts, root: target, linked: map[inode][]*Entry{}}
	for range tree.All() {
		c.total++
	}
	c.workers, c.ctx = errgroup.WithContext(ctx)
	c.workers.SetLimit(min(2*runtime.GOMAXPROCS(0), 8))
	c.workers.Go(func() error { return c.children(target, source, tree) })
	if err := c.workers.Wait(); err != nil {
		return err
	}
	for _, names := range c.linked {
		for _, e := range names { // each new name moved the change time of them all
			if err := e.noteCopy(target.fd, e.Path); err != nil {
				return err
			}
		}
	}
	return finishDirs(target, tree)
}

// A copier is the state of one [Copy].
type copier struct {
	CopyOptions
	ctx     context.Context
	root    Dir // of the copy
	workers *errgroup.Group
	data    dataCopier

	linkMu sync.Mutex
	linked map[inode][]*Entry // the names of each file that has several

	progressMu  sync.Mutex
	done, total int
}

type inode struct{ device, number uint64 }

// ErrVanished is the error for an entry that is no longer what a scan found.
var ErrVanished = errors.New("removed or replaced since the scan")

// Vanished reports whether an error from opening a scanned entry means that.
func Vanished(err error) bool {
	return errors.Is(err, ErrVanished) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR)
}

// children copies the entries of the directory parent.
func (c *copier) children(to, from Dir, parent *Entry) error {
	kept := parent.Children[:0]
	for _, e := range parent.Children {
		if err := c.ctx.Err(); err != nil {
			return err
		}
		err := c.entry(to, from, e)
		switch _, named := errors.AsType[*fs.PathError](err); {
		case err == nil:
			kept = append(kept, e)
		case errors.Is(err, ErrVanished):
		case named:
			return err
		default:
			return &fs.PathError{Op: "copy", Path: e.Path, Err: err}
		}
		c.count()
	}
	parent.Children = kept
	return nil
}

func (c *copier) count() {
	c.progressMu.Lock()
	defer c.progressMu.Unlock()
	if c.done++; c.done%256 == 0 && c.Progress != nil {
		c.Progress(c.done, c.total)
	}
}

func (c *copier) entry(to, from Dir, e *Entry) error {
	switch {
	case e.Skipped != 0:
		return placeholder(to, e)
	case e.Mode.IsDir():
		return c.dir(to, from, e)
	case e.isLink():
		if err := unix.Symlinkat(e.Target, to.fd, e.Name); err != nil {
			return err
		}
		return errors.Join(unix.UtimesNanoAt(to.fd, e.Name, modifiedAt(e.Modified), unix.AT_SYMLINK_NOFOLLOW), e.noteCopy(to.fd, e.Name))
	case e.Links > 1:
		return c.hardLink(to, from, e)
	}
	return c.file(to, from, e)
}

// placeholder takes the place of a skipped entry. It gives a mount somewhere to
// go, and makes a command fail to read a file rather than think that there is none.
func placeholder(to Dir, e *Entry) error {
	var mode uint32
	if e.Skipped == Hidden {
		mode = 0o700
	}
	var err error
	switch {
	case e.Mode.IsDir():
		err = unix.Mkdirat(to.fd, e.Name, mode)
	case e.isLink():
		err = unix.Symlinkat(e.Target, to.fd, e.Name)
	default:
		var fd int
		if fd, err = to.create(e.Name, mode&0o600); err == nil {
			err = unix.Close(fd)
		}
	}
	if err != nil {
		return err
	}
	return e.noteCopy(to.fd, e.Name)
}

// noteCopy records that name in dir is the copy of e.
func (e *Entry) noteCopy(dir int, name string) error {
	info, err := statAt(dir, name)
	e.Copied.ID, e.Copied.Changed = info.ID, info.Changed
	return err
}

// dir copies the directory e, in another worker if one is free.
func (c *copier) dir(toParent, fromParent Dir, e *Entry) error {
	from, err := openDirAt(fromParent.fd, e.Name)
	if Vanished(err) {
		return ErrVanished
	} else if err != nil {
		return err
	}
	var to Dir
	if err = unix.Mkdirat(toParent.fd, e.Name, 0o700); err == nil {
		to, err = openDirAt(toParent.fd, e.Name)
	}
	if err != nil {
		return errors.Join(err, from.Close())
	}
	work := func() error {
		defer from.Close()
		defer to.Close()
		if err := e.noteCopy(to.fd, ""); err != nil {
			return err
		}
		return c.children(to, from, e)
	}
	if c.workers.TryGo(work) {
		return nil
	}
	return work()
}

// finishDirs sets the modes and times of directories, from the inside out, once
// nothing more has to be put in them.
func finishDirs(dir Dir, e *Entry) error {
	for _, child := range e.Children {
		if !child.Mode.IsDir() || child.Skipped != 0 {
			continue
		}
		inner, err := openDirAt(dir.fd, child.Name)
		if err != nil {
			return err
		}
		if err := errors.Join(finishDirs(inner, child), inner.Close()); err != nil {
			return err
		}
	}
	return errors.Join(setModified(dir.fd, e.Modified), unix.Fchmod(dir.fd, RawMode(e.Mode)))
}

func (c *copier) hardLink(to, from Dir, e *Entry) error {
	c.linkMu.Lock()
	defer c.linkMu.Unlock()
	key := inode{e.Device, e.ID.Inode}
	var err error
	if names := c.linked[key]; names != nil {
		err = unix.Linkat(c.root.fd, names[0].Path, to.fd, e.Name, 0)
	} else {
		err = c.file(to, from, e)
	}
	if err == nil && e.Skipped == 0 {
		c.linked[key] = append(c.linked[key], e)
	}
	return err
}

func (c *copier) file(toDir, fromDir Dir, e *Entry) error {
	from, err := unix.Openat(fromDir.fd, e.Name, ReadFlags, 0)
	switch {
	case Vanished(err):
		return ErrVanished
	case errors.Is(err, fs.ErrPermission):
		e.Skipped = Unreadable
		return placeholder(toDir, e)
	case err != nil:
		return err
	}
	defer unix.Close(from)
	if e.Info, err = statAt(from, ""); err != nil {
		return err
	}
	if !e.Mode.IsRegular() {
		return ErrVanished
	}
	to, err := toDir.create(e.Name, 0o600)
	if err != nil {
		return err
	}
	copied := os.NewFile(uintptr(to), e.Path)
	if err = c.data.copy(c.ctx, to, from, e.Info); err == nil && c.WantSum != nil && c.WantSum(e) {
		e.Copied.Sum, _ = Sum(c.ctx, io.LimitReader(copied, e.Size))
	}
	// The copy may have another owner, whose rights a set-id bit must not lend out.
	return errors.Join(err, unix.Fchmod(to, uint32(e.Mode.Perm())), setModified(to, e.Modified), e.noteCopy(to, ""), copied.Close())
}
