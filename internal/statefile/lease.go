package statefile

import (
	"errors"
	"time"
)

// A Lease is a path whose exclusive lock shows that its holder is alive. A
// process ID could be reused, and means nothing in another namespace.
//
// The path must exist. Prefer the directory that holds the work: people delete
// lock files that look stale. To read that directory while nobody can acquire
// the lease, take a Shared lock on it, briefly.
type Lease string

// readerTimeout is how long Acquire waits for shared locks to end.
const readerTimeout = 5 * time.Second

// Acquire takes the lease. It waits for readers, but returns ErrLocked at once
// if the lease has a holder.
func (l Lease) Acquire() (*Handle, error) {
	for deadline := time.Now().Add(readerTimeout); ; time.Sleep(5 * time.Millisecond) {
		h, lockErr := TryLock(string(l), Exclusive)
		if !errors.Is(lockErr, ErrLocked) {
			return h, lockErr
		}
		held, err := l.Held()
		if err != nil {
			return nil, err
		}
		if held || time.Now().After(deadline) {
			return nil, lockErr
		}
	}
}

// Held reports whether the lease has a holder. If it cannot tell, as when the
// path is gone, it returns true with the error: only a holder that is known to
// be dead may lose its work.
func (l Lease) Held() (bool, error) {
	h, err := TryLock(string(l), Shared)
	if errors.Is(err, ErrLocked) {
		return true, nil
	}
	h.Unlock()
	return err != nil, err
}
