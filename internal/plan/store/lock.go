package store

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"sbx/internal/statefile"
)

// retryEvery is how often a wait for a tree tries its locks.
const retryEvery = 20 * time.Millisecond

func (s *Store) lockFile(name string) string { return filepath.Join(s.dir, locksDir, name) }

// exclusively runs f, which must be brief, while nobody else changes a record.
func (s *Store) exclusively(f func() error) error {
	lock, err := statefile.Lock(context.Background(), s.lockFile("records"), statefile.Exclusive|statefile.Create)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	return f()
}

// A treeLock is the sole right to change a tree. It is an exclusive lock for the
// root and a shared one for each directory above, so that nested roots exclude
// each other and other roots do not.
type treeLock []*statefile.Handle

func (l treeLock) unlock() {
	for _, lock := range l {
		lock.Unlock()
	}
}

// tryLockTree fails with statefile.ErrLocked if the tree is in use.
func (s *Store) tryLockTree(root string) (treeLock, error) {
	var locks treeLock
	for dir, mode := root, statefile.Exclusive; ; dir, mode = filepath.Dir(dir), statefile.Shared {
		lock, err := statefile.TryLock(s.lockFile(digestOf([]byte(dir))), mode|statefile.Create)
		if err != nil {
			locks.unlock()
			return nil, err
		}
		if locks = append(locks, lock); dir == filepath.Dir(dir) {
			return locks, nil
		}
	}
}

// tryLockPlan locks a plan's tree, and takes the lease on the plan's directory too.
// The files in .locks can be deleted, and a live apply would then look dead.
func (s *Store) tryLockPlan(r Record) (treeLock, error) {
	locks, err := s.tryLockTree(r.Root)
	if err != nil {
		return nil, err
	}
	lease, err := statefile.Lease(s.planDir(r.ID)).Acquire()
	if err != nil {
		locks.unlock()
		return nil, err
	}
	return append(locks, lease), nil
}

// lockPlan waits until tryLockPlan succeeds. It holds no lock while it waits.
func (s *Store) lockPlan(ctx context.Context, r Record) (treeLock, error) {
	for {
		if locks, err := s.tryLockPlan(r); !errors.Is(err, statefile.ErrLocked) {
			return locks, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(retryEvery):
		}
	}
}
