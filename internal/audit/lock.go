package audit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// A live run or batch holds a lock on its own byte of an empty side file. The kernel
// drops the lock when the process dies, however it dies; a process ID could be
// reused, and means nothing in another namespace. These are open file
// description locks, so closing one descriptor leaves the others' locks alone.
//
// People delete lock files, and the next command makes a new one in which nothing
// is locked. So on Linux the same byte of the log's directory is locked as well.

const (
	lockSuffix   = "-lock"
	creationByte = 0
	upkeepByte   = 1       // no run's ID is 0
	batchBytes   = 1 << 62 // above those of runs
)

func runByte(id RunID) int64 {
	n, _ := strconv.ParseInt(string(id), 36, 62)
	return creationByte + 1 + n
}

func batchByte(id BatchID) int64 { return batchBytes + runByte(RunID(id)) }

// lockCreation waits until no other process is making the log.
func lockCreation(path string) (*os.File, error) {
	return lockByte(path, creationByte, waitForLock, unix.F_WRLCK)
}

// lockUpkeep returns nil if somebody else is maintaining the log.
func lockUpkeep(path string) (*os.File, error) {
	f, err := lockByte(path, upkeepByte, tryLock, unix.F_WRLCK)
	if errors.Is(err, unix.EAGAIN) {
		return nil, nil
	}
	return f, err
}

// An aliveLock shows that a run or batch is alive, until it is closed.
type aliveLock []*os.File

func (l aliveLock) Close() {
	for _, f := range l {
		f.Close()
	}
}

func markAlive(path string, offset int64) (aliveLock, error) {
	file, err := lockByte(path, offset, waitForLock, unix.F_RDLCK)
	if err != nil {
		return nil, err
	}
	if !locksDirectory {
		return aliveLock{file}, nil
	}
	dir, err := os.Open(filepath.Dir(path))
	if err == nil {
		dir, err = lockOrClose(dir, offset, waitForLock, unix.F_RDLCK)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return aliveLock{file, dir}, nil
}

func lockByte(path string, offset int64, command int, kind int16) (*os.File, error) {
	f, err := os.OpenFile(path+lockSuffix, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return lockOrClose(f, offset, command, kind)
}

func lockOrClose(f *os.File, offset int64, command int, kind int16) (*os.File, error) {
	for {
		err := unix.FcntlFlock(f.Fd(), command, &unix.Flock_t{Type: kind, Start: offset, Len: 1})
		if err == nil {
			return f, nil
		}
		if !errors.Is(err, unix.EINTR) {
			f.Close()
			return nil, &os.PathError{Op: "lock", Path: f.Name(), Err: err}
		}
	}
}

// isAlive is false only if the process is known to be gone.
func isAlive(path string, offset int64) bool {
	return mayBeLocked(path+lockSuffix, offset) || locksDirectory && mayBeLocked(filepath.Dir(path), offset)
}

func mayBeLocked(name string, offset int64) bool {
	f, err := os.Open(name)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer f.Close()
	probe := unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	return unix.FcntlFlock(f.Fd(), testLock, &probe) != nil || probe.Type != unix.F_UNLCK
}
