package box

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"sbx/internal/repo"
)

// maxSpares is enough for the tasks that end at one moment.
const maxSpares = 8

// spares are checkouts that their tasks left exactly as they were made. Passing
// one on saves deleting every file and writing it again.
type spares struct {
	mu   sync.Mutex
	free []spare
}

type spare struct {
	commit repo.Commit
	dir    string
}

// offer may take t's checkout, in which no time of status change has moved.
func (s *spares) offer(t Task) {
	f, dir := folder(t.Dir), t.Dir+"-spare"
	// The next task's files must not rest on those times alone.
	if !t.Repo.Intact(t.Start, f.checkout()) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Without the stamp, the missing checkout is not taken for lost work.
	if len(s.free) < maxSpares && os.Remove(f.stamp()) == nil && os.Rename(f.checkout(), dir) == nil {
		s.free = append(s.free, spare{t.Start.Commit, dir})
	}
}

// checkout makes t's checkout, from a spare if there is one.
func (s *spares) checkout(ctx context.Context, t Task) error {
	dir := folder(t.Dir).checkout()
	if s.moveTo(dir, t.Start.Commit) {
		return t.Repo.Renew(t.Start, dir, t.Branch, objectsAt)
	}
	return t.Repo.Checkout(ctx, t.Start, dir, t.Branch, objectsAt)
}

func (s *spares) moveTo(dir string, commit repo.Commit) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.free, func(c spare) bool { return c.commit == commit })
	if i < 0 || os.Rename(s.free[i].dir, dir) != nil {
		return false
	}
	s.free = slices.Delete(s.free, i, i+1)
	return true
}

func (s *spares) remove() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.free {
		err = errors.Join(err, os.RemoveAll(c.dir))
	}
	s.free = nil
	return err
}
