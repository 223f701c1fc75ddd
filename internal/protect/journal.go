package protect

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// A Record is what it takes to finish the watch over a run that was killed.
// It is stored, so its tags must not change.
type Record struct {
	Run    string   `json:"Run"`
	Paths  []Path   `json:"Paths"`
	Before Snapshot `json:"Before"`
}

// Hold saves r in dir, locked for as long as this process lives. The returned
// function removes it.
func Hold(dir string, r Record) (release func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// While this is held, a draft is not taken for one that a kill left behind.
	folder, err := lockFolder(dir, syscall.LOCK_SH)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	f, err := os.CreateTemp(dir, "*.tmp")
	if err != nil {
		return nil, err
	}
	// It gets its real name once it is locked and whole.
	path := strings.TrimSuffix(f.Name(), ".tmp") + ".json"
	if err = errors.Join(lock(f), json.NewEncoder(f).Encode(r)); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(f.Name()), f.Close())
	}
	return func() {
		_ = os.Remove(path) // if it stays, the next run looks once more
		_ = f.Close()
	}, nil
}

// Recover calls finish for each record in dir whose process is gone, and
// removes the record if that succeeds.
func Recover(dir string, finish func(Record) error) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); filepath.Ext(path) {
		case ".json":
			err = errors.Join(err, recoverOne(path, finish))
		case ".tmp":
			removeDraft(path)
		}
	}
	return err
}

// removeDraft leaves the draft to a later run if one is being written.
func removeDraft(path string) {
	if folder, err := lockFolder(filepath.Dir(path), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		_ = os.Remove(path)
		_ = folder.Close()
	}
}

func lockFolder(dir string, how int) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(folder.Fd()), how); err != nil {
		return nil, errors.Join(os.NewSyscallError("flock", err), folder.Close())
	}
	return folder, nil
}

func recoverOne(path string, finish func(Record) error) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	if err := lock(f); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil // its run has just ended
	}
	var r Record
	if json.NewDecoder(f).Decode(&r) == nil { // a power cut can leave it empty
		if err := finish(r); err != nil {
			return err
		}
	}
	return os.Remove(path)
}

func lock(f *os.File) error {
	return os.NewSyscallError("flock", syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB))
}
