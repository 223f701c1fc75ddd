package audit

import (
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"strconv"

	"sbx/internal/statefile"
)

// The log's locks are bytes of an empty side file. Each live run and batch holds
// its own byte.
const (
	lockSuffix      = "-lock"
	creationByte    = 0
	maintenanceByte = 1       // no run's ID is 0
	batchBytes      = 1 << 62 // above those of runs
)

func runByte(id RunID) int64 {
	n, _ := strconv.ParseInt(string(id), 36, 62)
	return creationByte + 1 + n
}

func batchByte(id BatchID) int64 { return batchBytes + runByte(RunID(id)) }

func lockFileByte(path string, offset int64) statefile.Byte {
	return statefile.Byte{Path: path + lockSuffix, Offset: offset}
}

// lockCreation waits until no other process is making or moving the log.
func lockCreation(path string) (*statefile.Handle, error) {
	return lockFileByte(path, creationByte).Lock(statefile.Exclusive | statefile.Create)
}

// lockMaintenance returns statefile.ErrLocked if somebody else is maintaining the log.
func lockMaintenance(path string) (*statefile.Handle, error) {
	return lockFileByte(path, maintenanceByte).TryLock(statefile.Exclusive | statefile.Create)
}

// A lease shows that a run or batch is alive, until it is released.
//
// People delete lock files, and the next command makes a new one in which nothing
// is locked. So a lease also locks the same byte of the log's directory.
type lease struct{ file, dir *statefile.Handle }

// Only Linux is known to lock a byte of a directory.
const locksDirectory = runtime.GOOS == "linux"

func dirByte(path string, offset int64) statefile.Byte {
	return statefile.Byte{Path: filepath.Dir(path), Offset: offset}
}

func acquireLease(path string, offset int64) (l lease, err error) {
	l.file, err = lockFileByte(path, offset).Lock(statefile.Shared | statefile.Create)
	if err == nil && locksDirectory {
		l.dir, err = dirByte(path, offset).Lock(statefile.Shared)
	}
	if err != nil {
		l.release()
		return lease{}, err
	}
	return l, nil
}

func (l lease) release() {
	l.file.Unlock()
	l.dir.Unlock()
}

// renew locks the files that are at path by now, which may be new ones.
func (l *lease) renew(path string, offset int64) error {
	renewed, err := acquireLease(path, offset)
	if err == nil {
		l.release()
		*l = renewed
	}
	return err
}

// isAlive is false only if the holder of the lease is known to be gone.
func isAlive(path string, offset int64) bool {
	return mayBeHeld(lockFileByte(path, offset)) || locksDirectory && mayBeHeld(dirByte(path, offset))
}

// mayBeHeld leaves the answer to the other lock if b's file is gone.
func mayBeHeld(b statefile.Byte) bool {
	held, err := b.Held()
	return held && !errors.Is(err, fs.ErrNotExist)
}
