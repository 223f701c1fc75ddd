package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/fstree"
	"sbx/internal/statefile"
	"sbx/launcher"
)

// tempDirs are a sandbox's /tmp and /var/tmp. They are on disk, since in memory
// they would count against its limit.
type tempDirs struct {
	dir    string
	lock   *statefile.Handle // shows that the sandbox may be alive
	mounts []launcher.Mount
}

// newTempDirs makes them in a new directory in parent.
func newTempDirs(parent string) (t *tempDirs, err error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	if parent, err = filepath.EvalSymlinks(parent); err != nil {
		return nil, err
	}
	for t == nil {
		dir, err := os.MkdirTemp(parent, "")
		if err != nil {
			return nil, err
		}
		// A sweep may take it first. Where there are no locks, none does.
		if lock, err := statefile.TryLock(dir, statefile.Exclusive); !errors.Is(err, statefile.ErrLocked) && !errors.Is(err, fs.ErrNotExist) {
			t = &tempDirs{dir: dir, lock: lock}
		}
	}
	for name, path := range map[string]string{"tmp": "/tmp", "var-tmp": "/var/tmp"} {
		source := filepath.Join(t.dir, name)
		if err := errors.Join(os.Mkdir(source, 0o700), os.Chmod(source, 0o777|fs.ModeSticky)); err != nil {
			t.remove()
			return nil, err
		}
		t.mounts = append(t.mounts, launcher.Mount{Kind: launcher.Private, Path: path, Source: source})
	}
	return t, nil
}

// remove also removes those of killed runs. What fails is left to the next run.
func (t *tempDirs) remove() {
	_ = fstree.Remove(t.dir)
	t.lock.Unlock()
	parent := filepath.Dir(t.dir)
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		dir := filepath.Join(parent, entry.Name())
		if lock, err := statefile.TryLock(dir, statefile.Exclusive); err == nil {
			_ = fstree.Remove(dir)
			lock.Unlock()
		}
	}
}
