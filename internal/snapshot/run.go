package snapshot

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"sbx/internal/fstree"
	"sbx/internal/statefile"
)

// A Run is a record that this process is working on. Its lease on the record's
// directory tells other processes that the run has not been killed.
type Run struct {
	Record

	// Margin is how long after Ended the processes of a killed run may have lived.
	Margin time.Duration

	store     *Store
	lease     *statefile.Handle
	heartbeat *heartbeat // nil until Start
}

// NewRun makes the directory for a record. The caller must be using the store, until Start.
func (s *Store) NewRun() (*Run, error) {
	id, err := s.running().New()
	if err != nil {
		return nil, err
	}
	r := &Run{Record: Record{Version: formatVersion, Dir: filepath.Join(s.running().Path, id)}, store: s}
	r.lease, err = statefile.Lease(r.Dir).Acquire()
	return r, err
}

// Resume takes over an unfinished record whose sbx is gone. It returns nil if
// that is alive, or has finished it meanwhile.
func (s *Store) Resume(of Record) (*Run, error) {
	lease, err := statefile.Lease(of.Dir).Acquire()
	if errors.Is(err, statefile.ErrLocked) || errors.Is(err, fs.ErrNotExist) {
		return nil, nil // there is nothing to take over
	} else if err != nil {
		return nil, err
	}
	r := &Run{store: s, lease: lease}
	if r.Record, err = s.running().Get(filepath.Base(of.Dir)); err != nil {
		lease.Unlock()
		return nil, err
	}
	if r.Dir = of.Dir; r.Unheld.IsZero() && !r.Finished() {
		r.Killed = true
		r.Ended, r.Margin = lastAlive(r.Dir, r.Began)
	}
	return r, nil
}

// Start saves the record. From then on, the run can be finished by another process.
func (r *Run) Start() (err error) {
	r.Began = time.Now()
	if r.heartbeat, err = startHeartbeat(r.Dir, r.store.Added() > 0); err != nil {
		return err
	}
	return r.Save()
}

// Stop notes that the command has ended.
func (r *Run) Stop() {
	r.Ended = time.Now()
	r.heartbeat.set(r.Ended) // in case the disk is too full for the record
}

// Save replaces the stored record.
func (r *Run) Save() error { return writeUnsynced(filepath.Join(r.Dir, recordFile), r.Record) }

// Finish saves the record, which has its After, and releases it.
func (r *Run) Finish() error {
	defer r.Release()
	ended := filepath.Join(r.store.ended().Path, filepath.Base(r.Dir))
	if err := errors.Join(r.Save(), os.MkdirAll(filepath.Dir(ended), 0o700)); err != nil {
		return err
	}
	if err := os.Rename(r.Dir, ended); err != nil {
		return err
	}
	r.Dir = ended
	return nil
}

// Discard removes the record of a run that never started.
func (r *Run) Discard() error {
	defer r.Release()
	return fstree.Remove(r.Dir)
}

// Release leaves the record to another process. It may be called again.
func (r *Run) Release() {
	r.heartbeat.stop()
	r.heartbeat = nil
	r.lease.Unlock()
}
