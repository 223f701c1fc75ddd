package fstree

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// ReadFlags opens a file of an untrusted tree. It follows no link, and does not
// block if a pipe has been put in the file's place.
const ReadFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC

// A Dir is an open directory. Trees are read through directory descriptors, one name at
// a time, so that no link is followed.
type Dir struct {
	*os.File
	fd int
}

// WorkingDir returns the Dir through which a full path is named. It needs no Close.
func WorkingDir() Dir { return Dir{fd: unix.AT_FDCWD} }

// OpenDir opens the directory name in d.
func (d Dir) OpenDir(name string) (Dir, error) { return openDirAt(d.fd, name) }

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
	return Dir{os.NewFile(uintptr(fd), name), fd}, nil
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
