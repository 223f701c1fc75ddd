package fstree

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// ReadFlags opens a file of an untrusted tree. It follows no link, and does not
// block if a pipe has been put in the file's place.
const ReadFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC

// A directory is an open directory. Trees are read through directory descriptors, one name at
// a time, so that no link is followed.
type directory struct {
	*os.File
	fd int
}

func openDirAt(parent int, name string) (directory, error) {
	var fd int
	err := RetryEINTR(func() (err error) {
		fd, err = unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return directory{}, err
	}
	return directory{os.NewFile(uintptr(fd), name), fd}, nil
}

// openRoot opens the root of a tree, which alone may be named through a link.
func openRoot(path string) (directory, error) { return openDirAt(unix.AT_FDCWD, path+"/.") }

func (d directory) create(name string, mode uint32) (fd int, err error) {
	return unix.Openat(d.fd, name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
}

func (d directory) readlink(name string) (string, error) {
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
