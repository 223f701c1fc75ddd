package store

import (
	"os"
	"path/filepath"

	"sbx/internal/fstree"
	"sbx/internal/statefile"
)

// A tempDir is the directory of a draft or a stage. Its maker holds its lease, so
// one whose lease is free was left by an sbx that was killed.
type tempDir struct {
	dir   string
	lease *statefile.Handle
}

func (tmp *tempDir) release() { tmp.lease.Unlock() }

// discard removes the directory. If it cannot, a later Open tries again.
func (tmp *tempDir) discard() {
	_ = fstree.Remove(tmp.dir)
	tmp.release()
}

func (s *Store) newTempDir(parent string) (*tempDir, error) {
	tmp := &tempDir{}
	err := s.exclusively(func() (err error) { // or it could look abandoned before it is locked
		if tmp.dir, err = os.MkdirTemp(filepath.Join(s.dir, parent), statefile.NewLongID()); err == nil {
			tmp.lease, err = statefile.Lease(tmp.dir).Acquire()
		}
		return err
	})
	return tmp, err
}

// abandoned takes over the directories in parent whose makers are gone.
func (s *Store) abandoned(parent string) (dirs []*tempDir, err error) {
	err = s.exclusively(func() error {
		entries, err := os.ReadDir(filepath.Join(s.dir, parent))
		for _, e := range entries {
			dir := filepath.Join(s.dir, parent, e.Name())
			if lease, err := statefile.Lease(dir).Acquire(); err == nil {
				dirs = append(dirs, &tempDir{dir, lease})
			}
		}
		return err
	})
	return dirs, err
}
