package apply

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"sbx/internal/fstree"
	"sbx/internal/plan"
)

// A system holds the calls that tests replace, to kill the process at each write
// or to act as a file system that lacks a call.
type system struct {
	beforeWrite     func()
	renameNoReplace func(from, to entry) error
	chmod           func(dir int, name string, mode fs.FileMode) error
}

func realSystem() *system {
	return &system{beforeWrite: func() {}, renameNoReplace: renameNoReplace, chmod: fstree.ChmodAt}
}

// An entry is a name in an open directory. None of its methods follows a link.
type entry struct {
	sys  *system // nil will do for an entry that is only read
	dir  int
	name string
}

func (s *system) in(dir *os.File, name string) entry { return entry{s, int(dir.Fd()), name} }

// An info describes an entry. The zero info is one that does not exist.
type info struct {
	plan.Stamp
	uid, gid int
}

// stamp returns what [plan.StampOf] would.
func (i info) stamp() plan.Stamp {
	if i.Mode.IsDir() {
		return plan.Stamp{Exists: true, Mode: i.Mode}
	}
	return i.Stamp
}

// same ignores the change time, which moving another hard link sets.
func (i info) same(other info) bool {
	if i.Mode.IsDir() {
		return other.Mode.IsDir()
	}
	i.Changed = other.Changed
	return i.Stamp == other.Stamp
}

// readOnly reports whether i is a directory of this user whose mode must be changed
// before its entries can be.
func (i info) readOnly() bool {
	return i.Mode.IsDir() && i.Mode&0o700 != 0o700 && i.uid == os.Geteuid()
}

func (e entry) stat() (info, error) {
	var st unix.Stat_t
	if err := fstree.RetryEINTR(func() error { return unix.Fstatat(e.dir, e.name, &st, unix.AT_SYMLINK_NOFOLLOW) }); err != nil {
		return info{}, err
	}
	mode := fstree.FileMode(uint32(st.Mode)) //nolint:unconvert // it has 16 bits on macOS
	stamp := plan.Stamp{Exists: true, Mode: mode, Size: st.Size, Modified: st.Mtim.Nano(), Changed: st.Ctim.Nano()}
	return info{stamp, int(st.Uid), int(st.Gid)}, nil
}

func (e entry) openat(flags int, perm uint32) (fd int, err error) {
	err = fstree.RetryEINTR(func() error {
		fd, err = unix.Openat(e.dir, e.name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, perm)
		return err
	})
	return fd, err
}

// open does not wait, in case a pipe was swapped in.
func (e entry) open(flags int) (*os.File, error) {
	fd, err := e.openat(flags|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), e.name), nil
}

func (e entry) create() (*os.File, error) {
	e.sys.beforeWrite()
	return e.open(unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL)
}

func (e entry) mkdir() error {
	e.sys.beforeWrite()
	return fstree.RetryEINTR(func() error { return unix.Mkdirat(e.dir, e.name, 0o700) })
}

func (e entry) symlink(target string) error {
	e.sys.beforeWrite()
	return fstree.RetryEINTR(func() error { return unix.Symlinkat(target, e.dir, e.name) })
}

func (e entry) readlink() (string, error) {
	buf := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(e.dir, e.name, buf)
	return string(buf[:max(n, 0)]), err
}

func (e entry) list() ([]string, error) {
	f, err := e.open(unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

// renameTo never replaces an entry. Where the file system cannot promise that,
// it looks first, which leaves another program an instant to slip one in.
func (e entry) renameTo(to entry) error {
	e.sys.beforeWrite()
	err := fstree.RetryEINTR(func() error { return e.sys.renameNoReplace(e, to) })
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if _, err := to.stat(); err == nil {
		return unix.EEXIST
	} else if !absent(err) {
		return err
	}
	return fstree.RetryEINTR(func() error { return unix.Renameat(e.dir, e.name, to.dir, to.name) })
}

// chmod does nothing on a file system that has no modes.
func (e entry) chmod(mode fs.FileMode) error {
	e.sys.beforeWrite()
	err := fstree.RetryEINTR(func() error { return e.sys.chmod(e.dir, e.name, mode) })
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func (e entry) setTime(modified int64) error {
	e.sys.beforeWrite()
	t := unix.NsecToTimespec(modified)
	return fstree.RetryEINTR(func() error {
		return unix.UtimesNanoAt(e.dir, e.name, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// makeWritable lets the owner change a read-only directory.
func (e entry) makeWritable(i info) error {
	if !i.readOnly() {
		return nil
	}
	return e.chmod(i.Mode | 0o700)
}

// each calls do for everything in the directory e.
func (e entry) each(do func(entry) error) error {
	f, err := e.open(unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := do(e.sys.in(f, name)); err != nil {
			return err
		}
	}
	return nil
}

// removeAll removes e, if it exists, with all that is in it, read-only or not.
func (e entry) removeAll() error { return fstree.RemoveAt(e.dir, e.name, e.sys.beforeWrite) }
