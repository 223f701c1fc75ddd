package allowlists

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/hint"
	"sbx/internal/statefile"
)

const lockTimeout = time.Minute

// A lock lets one sbx at a time edit a list. It is a hidden file of its own,
// since the list is replaced by every edit.
type lock struct {
	list string
	*statefile.Handle
}

func lockPath(list string) string {
	return filepath.Join(filepath.Dir(list), "."+filepath.Base(list)+".lock")
}

func lockList(list string) (*lock, error) {
	if err := os.MkdirAll(filepath.Dir(list), 0o700); err != nil {
		return nil, err
	}
	handle, err := statefile.LockWithin(lockTimeout, lockPath(list), statefile.Exclusive|statefile.Create)
	if errors.Is(err, statefile.ErrLocked) {
		return nil, hint.With(fmt.Errorf("cannot lock %s: %w", lockPath(list), statefile.ErrLocked), "see whether another sbx was stopped in the middle of an edit")
	} else if err != nil {
		return nil, writeFailure(err, list)
	}
	statefile.RemoveLeftovers(list)
	return &lock{list, handle}, nil
}

// replace writes the list, signed so that watchers apply it at once.
func (l *lock) replace(raw []byte) error {
	content := sha256.Sum256(raw)
	if _, err := l.File().WriteAt(content[:], announcedAt); err != nil {
		return err
	}
	err := statefile.Write(l.list, raw, 0o600)
	if err == nil {
		confirmed := confirmation(content, stampOf(l.list))
		_, err = l.File().WriteAt(confirmed[:], confirmedAt)
	}
	_, clearErr := l.File().WriteAt(make([]byte, sha256.Size), announcedAt)
	return errors.Join(err, clearErr)
}

// writeFailure adds the next step to an error from saving list, if there is one.
func writeFailure(err error, list string) error {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return hint.With(err, "free some space on the disk of "+list+", and run the command again")
	}
	return hint.With(err, "sbx must be able to write in the folder of "+list+", or of its target if it is a link")
}
