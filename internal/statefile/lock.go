package statefile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Mode is Exclusive or Shared, to which Create may be added.
type Mode int

const (
	// Exclusive keeps every other holder out.
	Exclusive Mode = 1 << iota
	// Shared keeps only an exclusive holder out.
	Shared
	// Create makes a lock file if there is none, and refuses a symlink. Without
	// it, the path must be a file or a directory that exists.
	Create
)

// ErrLocked means that somebody else holds the lock.
var ErrLocked error = unix.EWOULDBLOCK

// A Handle is a lock that this process holds. Two handles exclude each other
// even within one process.
type Handle struct {
	file *os.File
	kind lockKind
}

// Lock waits for the lock on path. If ctx ends first, it returns ctx.Err().
func Lock(ctx context.Context, path string, mode Mode) (*Handle, error) {
	if ctx.Done() == nil {
		return acquire(path, mode, wholeFile{}, true)
	}
	// A wait in the kernel cannot be cancelled, so poll.
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		if h, err := TryLock(path, mode); !errors.Is(err, ErrLocked) {
			return h, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// LockWithin waits for the lock on path, and returns ErrLocked after timeout.
func LockWithin(timeout time.Duration, path string, mode Mode) (*Handle, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	h, err := Lock(ctx, path, mode)
	if errors.Is(err, context.DeadlineExceeded) {
		return TryLock(path, mode)
	}
	return h, err
}

// TryLock takes the lock on path, or returns ErrLocked at once. Any other error
// says nothing about whether the lock is held.
func TryLock(path string, mode Mode) (*Handle, error) {
	return acquire(path, mode, wholeFile{}, false)
}

// File returns the locked file, which is open for writing if the mode has Create.
// Unlock closes it.
func (h *Handle) File() *os.File { return h.file }

// Unlock releases the lock. It does nothing to a nil or released handle.
func (h *Handle) Unlock() {
	if h == nil {
		return
	}
	// Closing is not enough: a child between fork and exec shares the descriptor.
	if raw, err := h.file.SyscallConn(); err == nil {
		_ = raw.Control(h.kind.unlock)
	}
	_ = h.file.Close()
}

// A lockKind is one of the kernel's two sorts of lock, which ignore each other.
type lockKind interface {
	lock(fd uintptr, shared, wait bool) error
	unlock(fd uintptr)
}

// acquire locks the file that is at path when it returns. A lock on one that
// was removed or replaced during the wait would keep nobody out.
func acquire(path string, mode Mode, kind lockKind, wait bool) (*Handle, error) {
	for {
		file, err := open(path, mode)
		if err != nil {
			return nil, err
		}
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = kind.lock(file.Fd(), mode&Shared != 0, wait)
		}
		if err != nil {
			_ = file.Close()
			return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
		}
		h := &Handle{file, kind}
		current, err := isAt(path, file)
		if current {
			return h, nil
		}
		h.Unlock()
		if err != nil {
			return nil, err
		}
	}
}

// open opens a file for writing if the lock may need that, as an exclusive one does on NFS.
func open(path string, mode Mode) (*os.File, error) {
	if mode&Create != 0 {
		return os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	}
	if mode&Shared == 0 {
		if file, err := os.OpenFile(path, os.O_RDWR, 0); !errors.Is(err, unix.EISDIR) {
			return file, err
		}
	}
	return os.Open(path)
}

func isAt(path string, file *os.File) (bool, error) {
	opened, err := file.Stat()
	if err != nil {
		return false, err
	}
	named, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && os.SameFile(opened, named), err
}

// wholeFile is flock(2).
type wholeFile struct{}

func (wholeFile) lock(fd uintptr, shared, wait bool) error {
	how := unix.LOCK_EX
	if shared {
		how = unix.LOCK_SH
	}
	if !wait {
		how |= unix.LOCK_NB
	}
	return unix.Flock(int(fd), how)
}

func (wholeFile) unlock(fd uintptr) { _ = unix.Flock(int(fd), unix.LOCK_UN) }
