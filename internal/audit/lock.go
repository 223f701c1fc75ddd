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

// leases show that this process's runs and batches are alive, until they are released.
//
// People delete lock files, and the next command makes a new one in which nothing
// is locked. So a lease also locks the same byte of the log's directory.
type leases struct{ file, dir statefile.ByteSet }

// Only Linux is known to lock a byte of a directory.
const locksDirectory = runtime.GOOS == "linux"

func dirByte(path string, offset int64) statefile.Byte {
	return statefile.Byte{Path: filepath.Dir(path), Offset: offset}
}

func (l *leases) acquire(path string, offset int64) error {
	err := l.file.Add(lockFileByte(path, offset), statefile.Create)
	if err == nil && locksDirectory {
		err = l.dir.Add(dirByte(path, offset), 0)
	}
	if err != nil {
		l.release(offset)
	}
	return err
}

func (l *leases) release(offset int64) {
	l.file.Remove(offset)
	l.dir.Remove(offset)
}

// renew locks the files that are at path by now, which may be new ones.
func (l *leases) renew(path string) error {
	return errors.Join(l.file.Renew(path+lockSuffix, statefile.Create), l.dir.Renew(filepath.Dir(path), 0))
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
