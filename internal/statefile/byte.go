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

// A ByteSet holds shared locks on any number of a file's bytes, with one descriptor.
// It is not safe for concurrent use.
type ByteSet struct {
	file    *os.File // nil while the set is empty
	offsets map[int64]bool
}

// Add waits for the lock on b. All of a set's bytes must have one path.
func (s *ByteSet) Add(b Byte, mode Mode) error {
	if s.offsets == nil {
		s.offsets = map[int64]bool{}
	}
	s.offsets[b.Offset] = true
	if current, _ := isAt(b.Path, s.file); current && oneByte(b.Offset).lock(s.file.Fd(), true, false) == nil {
		return nil
	}
	err := s.Renew(b.Path, mode)
	if err != nil {
		s.Remove(b.Offset)
	}
	return err
}

// Renew moves the locks to the file that is at path by now.
func (s *ByteSet) Renew(path string, mode Mode) error {
	if len(s.offsets) == 0 {
		return nil
	}
	h, err := acquire(path, mode|Shared, manyBytes(s.offsets), true)
	if err != nil {
		return err
	}
	(&Handle{s.file, manyBytes(s.offsets)}).Unlock()
	s.file = h.file
	return nil
}

// Remove releases the lock at offset.
func (s *ByteSet) Remove(offset int64) {
	if delete(s.offsets, offset); s.file == nil {
		return
	}
	if oneByte(offset).unlock(s.file.Fd()); len(s.offsets) == 0 {
		_ = s.file.Close()
		s.file = nil
	}
}

type manyBytes map[int64]bool

func (offsets manyBytes) lock(fd uintptr, shared, wait bool) error {
	for offset := range offsets {
		if err := oneByte(offset).lock(fd, shared, wait); err != nil {
			return err
		}
	}
	return nil
}

func (offsets manyBytes) unlock(fd uintptr) {
	for offset := range offsets {
		oneByte(offset).unlock(fd)
	}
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
