package fstree

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ReadFlags opens a file of an untrusted tree. It follows no link, and does not
// block if a pipe has been put in the file's place.
const ReadFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC

// A Dir is an open directory. Trees are read through directory descriptors, one name at
// a time, so that no link is followed.
// It is no os.File, whose upkeep would be a fifth of the time of a scan.
type Dir struct{ fd int }

// Close closes d, which must be done exactly once.
func (d Dir) Close() error { return unix.Close(d.fd) }

// Chmod sets the mode of d itself.
func (d Dir) Chmod(mode fs.FileMode) error { return unix.Fchmod(d.fd, RawMode(mode)) }

// Names returns those of the entries, in no order, or ErrTooLarge. It may be called once.
func (d Dir) Names() (names []string, err error) {
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	for len(names) <= MaxEntries {
		var n int
		if err := RetryEINTR(func() (err error) {
			n, err = unix.ReadDirent(d.fd, buffer[:])
			return err
		}); err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
	return names, ErrTooLarge
}

// ReadFile returns the content of the regular file name in d, which nothing is writing.
func (d Dir) ReadFile(name string) ([]byte, error) {
	fd, err := unix.Openat(d.fd, name, ReadFlags, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd)
	info, err := statAt(fd, "")
	data := make([]byte, info.Size)
	for n, done := 0, 0; done < len(data) && err == nil; done += n {
		if n, err = unix.Read(fd, data[done:]); n == 0 {
			return data[:done], nil
		}
	}
	return data, err
}

// WorkingDir returns the Dir through which a full path is named. It needs no Close.
func WorkingDir() Dir { return Dir{fd: unix.AT_FDCWD} }

// OpenDir opens the directory name in d.
func (d Dir) OpenDir(name string) (Dir, error) { return openDirAt(d.fd, name) }

// Descend opens the directory at a clean path below d, name by name, so that no link is followed.
func (d Dir) Descend(path string) (Dir, error) {
	dir, err := d.OpenDir(".")
	for name := range strings.SplitSeq(path, "/") {
		if parent := dir; err == nil && name != "." {
			dir, err = parent.OpenDir(name)
			_ = parent.Close()
		}
	}
	return dir, err
}

// OpenReal opens the directory at an absolute path, and fails if that has a symlink in it.
func OpenReal(path string) (Dir, error) {
	dir, err := openDirAt(unix.AT_FDCWD, path)
	if err != nil {
		return Dir{}, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	opened, _ := dir.Lstat("")
	if r, err := Resolve(path); err != nil || len(r.Links) > 0 || r.Info == nil || r.Info.Sys().(*syscall.Stat_t).Ino != opened.ID.Inode {
		return Dir{}, errors.Join(&fs.PathError{Op: "open", Path: path, Err: unix.ELOOP}, dir.Close())
	}
	return dir, nil
}

// Fd returns the descriptor, which stays d's.
func (d Dir) Fd() int { return d.fd }

// OpenFile opens name in d with [ReadFlags].
func (d Dir) OpenFile(name string) (*os.File, error) {
	fd, err := unix.Openat(d.fd, name, ReadFlags, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Lstat describes name in d.
func (d Dir) Lstat(name string) (Info, error) { return statAt(d.fd, name) }

// Lchmod sets the mode of name in d, and refuses a link.
func (d Dir) Lchmod(name string, mode fs.FileMode) error { return ChmodAt(d.fd, name, mode) }

func openDirAt(parent int, name string) (Dir, error) {
	var fd int
	err := RetryEINTR(func() (err error) {
		fd, err = unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return Dir{}, err
	}
	return Dir{fd}, nil
}

// openRoot opens the root of a tree, which alone may be named through a link.
func openRoot(path string) (Dir, error) { return openDirAt(unix.AT_FDCWD, path+"/.") }

func (d Dir) create(name string, mode uint32) (fd int, err error) {
	return unix.Openat(d.fd, name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
}

// Readlink returns the target of the link name in d.
func (d Dir) Readlink(name string) (string, error) {
	target := make([]byte, unix.PathMax)
	size, err := unix.Readlinkat(d.fd, name, target)
	return string(target[:max(size, 0)]), err
}

// RetryEINTR repeats a system call that a signal cut short, as happens on FUSE.
func RetryEINTR(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
