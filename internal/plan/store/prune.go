package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/plan/apply"
)

// Prunable returns the plans that ended at least age ago and still have their
// backups and blobs. A plan that may yet be applied is never among them, and one
// whose rollback has not finished only by force.
func (s *Store) Prunable(age time.Duration, force bool) (due []Record, err error) {
	records, err := s.List()
	for _, r := range records {
		if s.prunable(r, age, force) && (!r.Pruned || s.planDir(r.ID).halfPruned()) {
			due = append(due, r)
		}
	}
	return due, err
}

// KeptForRollback returns the plans that are Prunable only by force.
func (s *Store) KeptForRollback(age time.Duration) ([]Record, error) {
	due, err := s.Prunable(age, true)
	return slices.DeleteFunc(due, func(r Record) bool { return !s.awaitsRollback(r) }), err
}

func (s *Store) prunable(r Record, age time.Duration, force bool) bool {
	ended := r.State == Applied || r.State == RolledBack || r.State == Rejected
	return ended && (r.Pruned || time.Since(r.Updated) >= age) && (force || !s.awaitsRollback(r))
}

// halfPruned relies on the base being the last thing that pruning removes.
func (pd planDir) halfPruned() bool {
	_, err := os.Stat(pd.base())
	return err == nil
}

// Prune drops the backups and blobs of the Prunable plans, and returns those. The
// record, the plan and what a forced rollback kept all stay.
func (s *Store) Prune(ctx context.Context, age time.Duration, force bool) (pruned []Record, err error) {
	due, err := s.Prunable(age, force)
	for _, r := range due {
		if ctx.Err() != nil {
			return pruned, errors.Join(err, ctx.Err())
		}
		if done, failure := s.prune(r.ID, age, force); failure == nil {
			pruned = append(pruned, done)
		} else if !errors.Is(failure, ErrState) {
			err = errors.Join(err, fmt.Errorf("cannot prune plan %s: %w", r.ID, failure))
		}
	}
	return pruned, err
}

// PruneOne is Prune for a plan of any age. It fails with ErrState unless that has ended.
func (s *Store) PruneOne(id ID) error {
	_, err := s.prune(id, 0, false)
	return err
}

// Forget removes the plans that were pruned at least age ago, record and all. The log
// keeps their events. The newest plan stays, since the next is numbered after it.
func (s *Store) Forget(age time.Duration) error {
	gone, err := s.newTempDir(draftsDir) // so that no plan is ever half removed
	if err != nil {
		return err
	}
	defer gone.discard()
	return s.exclusively(func() error {
		records, err := s.List()
		for _, r := range records[:max(len(records)-1, 0)] {
			pd := s.planDir(r.ID)
			kept, keptErr := apply.Kept(pd.work())
			if r.Pruned && time.Since(r.Updated) >= age && time.Since(r.Granted) >= s.settings.Plan.Auto.Window && len(kept) == 0 && keptErr == nil {
				err = errors.Join(err, os.Rename(string(pd), filepath.Join(gone.dir, string(r.ID))))
			}
		}
		return err
	})
}

// A Holding is a plan that still has its data or its backups.
type Holding struct {
	Record
	Project, Dir string
	Ended        bool // so it may be pruned
}

// Holdings needs no open Store, and changes nothing.
func Holdings(paths config.Paths) (holdings []Holding, err error) {
	s := &Store{paths: paths, dir: plansDir(paths)}
	records, _, err := Peek(paths, nil)
	for _, r := range records {
		if pd := s.planDir(r.ID); !r.Pruned || pd.halfPruned() {
			holdings = append(holdings, Holding{r, s.projectsOf(r)[0], string(pd), s.prunable(r, 0, false)})
		}
	}
	return holdings, err
}

// LeftOutDir returns the directory that has each LeftOutDir of a Record, and each NewKeptDir.
func LeftOutDir(paths config.Paths) string { return filepath.Join(plansDir(paths), leftOutDir) }

func (s *Store) prune(id ID, age time.Duration, force bool) (Record, error) {
	pd := s.planDir(id)
	mark := func(r *Record) error {
		if !s.prunable(*r, age, force) {
			return ErrState // a rollback has begun meanwhile
		}
		r.Pruned = true // from now on no rollback begins
		return nil
	}
	drop := func() error {
		if err := apply.DropBackups(pd.work()); err != nil {
			return err
		}
		return os.RemoveAll(pd.blobs())
	}
	r, err := s.update(id, mark)
	switch {
	case err == nil:
		err = drop()
	case isFull(err):
		// The disk is too full to write the record first, so the slow part has to be done
		// under its lock.
		r, err = s.update(id, func(r *Record) error {
			if err := mark(r); err != nil {
				return err
			}
			return drop()
		})
	}
	if err != nil {
		return r, err
	}
	s.tryLog(r, audit.PlanPruned, "")
	return r, os.RemoveAll(pd.base())
}
