package apply

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// reserveBase is the space for a rollback's small files and directories.
const reserveBase = 64 << 10

// reserve sets aside the space that a rollback takes in dir, as far as there is
// any. Its journal is larger than the plan's, but not twice as large.
func reserve(dir string) {
	if journal, err := os.Stat(filepath.Join(dir, journalFile)); err == nil {
		_ = os.WriteFile(filepath.Join(dir, reserveFile), make([]byte, reserveBase+journal.Size()), 0o600)
	}
}

func releaseReserve(dir string) { _ = os.Remove(filepath.Join(dir, reserveFile)) }

// RequestRollback records that somebody wants the backups in dir. The record is
// an empty file, which a full disk has space for.
func RequestRollback(dir string) error {
	path := filepath.Join(dir, requestFile)
	if os.WriteFile(path, nil, 0o600) == nil {
		return nil
	}
	releaseReserve(dir) // for its inode
	return os.WriteFile(path, nil, 0o600)
}

// RollbackRequested reports whether RequestRollback may have been called.
func RollbackRequested(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, requestFile))
	return !errors.Is(err, fs.ErrNotExist)
}
