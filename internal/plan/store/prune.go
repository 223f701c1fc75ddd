package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"sbx/internal/audit"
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
// record, the plan and what a forced rollback kept all stay. Nothing else prunes.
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
