package clean

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"sbx/internal/statefile"
)

// schedule is the content of cleaned.json in the state directory.
type schedule struct {
	Version int       `json:"version"`
	Last    time.Time `json:"last"`
	Added   int64     `json:"added"` // bytes of snapshots since
}

// FreeIfDue frees what is due once a day, and sooner if snapshots have grown by a
// twentieth of the limit. added is what the caller's snapshots have just taken.
func (c *Cleaner) FreeIfDue(ctx context.Context, added int64) error {
	const worthNoting = 256 << 10
	file := filepath.Join(c.Paths.State, "cleaned.json")
	s, err := statefile.ReadJSON[schedule](file, 1)
	if errors.Is(err, fs.ErrNotExist) {
		s.Last, err = time.Now(), nil
	} else if err == nil && added < worthNoting && time.Since(s.Last).Abs() < 24*time.Hour {
		return nil
	}
	s.Version, s.Added = 1, s.Added+added
	if err == nil && s.Added < c.Config.Keep.MaxSize/20 && time.Since(s.Last).Abs() < 24*time.Hour {
		return statefile.WriteJSON(file, s)
	}

	lock, err := statefile.TryLock(file+".lock", statefile.Exclusive|statefile.Create)
	if errors.Is(err, statefile.ErrLocked) {
		return nil // another sbx is at it
	}
	defer lock.Unlock() // a disk too full for the lock is the more reason to go on
	items, err := c.Survey()
	return errors.Join(err, c.Free(ctx, items), c.Close(), statefile.WriteJSON(file, schedule{Version: 1, Last: time.Now()}))
}
