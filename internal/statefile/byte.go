package statefile

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// A Byte is a lock on one byte of a file, so that one empty file can hold any
// number of leases. On Linux, a directory's bytes can be locked too, but only Shared.
type Byte struct {
	Path   string
	Offset int64
}

// Lock waits for the lock.
func (b Byte) Lock(mode Mode) (*Handle, error) {
	return acquire(b.Path, mode, oneByte(b.Offset), true)
}

// TryLock takes the lock, or returns ErrLocked at once.
func (b Byte) TryLock(mode Mode) (*Handle, error) {
	return acquire(b.Path, mode, oneByte(b.Offset), false)
}

// Held reports whether anybody holds the lock, in either mode. Like
// [Lease.Held], it returns true with an error if it cannot tell.
func (b Byte) Held() (bool, error) {
	file, err := os.Open(b.Path)
	if err != nil {
		return true, err
	}
	defer file.Close()
	probe := oneByte(b.Offset).request(unix.F_WRLCK)
	if err := unix.FcntlFlock(file.Fd(), ofdGetLock, probe); err != nil {
		return true, &fs.PathError{Op: "lock", Path: b.Path, Err: err}
	}
	return probe.Type != unix.F_UNLCK, nil
}

// oneByte is an open file description lock at an offset. Unlike a POSIX record
// lock, it survives when the process closes another descriptor of the file.
type oneByte int64

func (offset oneByte) request(kind int16) *unix.Flock_t {
	return &unix.Flock_t{Type: kind, Start: int64(offset), Len: 1}
}

func (offset oneByte) lock(fd uintptr, shared, wait bool) error {
	command, kind := ofdSetLock, int16(unix.F_WRLCK)
	if wait {
		command = ofdSetLockWait
	}
	if shared {
		kind = unix.F_RDLCK
	}
	return unix.FcntlFlock(fd, command, offset.request(kind))
}

func (offset oneByte) unlock(fd uintptr) {
	_ = unix.FcntlFlock(fd, ofdSetLock, offset.request(unix.F_UNLCK))
}
