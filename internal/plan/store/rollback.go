package store

import (
	"context"
	"fmt"

	"sbx/internal/audit"
	"sbx/internal/hint"
	"sbx/internal/plan/apply"
)

// Rollback takes an applied plan back, wholly or not at all. It fails with an
// *apply.Conflict if that would lose later edits, unless it is forced: then it
// returns where it has kept them.
func (s *Store) Rollback(ctx context.Context, id ID, force bool, progress func(done, total int)) (kept []string, err error) {
	r, err := s.Get(id)
	if err != nil {
		return nil, err
	}
	s.requestRollback(r)
	lock, err := s.lockAndRecover(ctx, r)
	if err != nil {
		return nil, err
	}
	defer lock.unlock()
	root, err := openRoot(r.Root)
	if err != nil {
		return nil, err
	}
	root.Close()

	r, err = s.update(r.ID, func(r *Record) error {
		if err := r.expect("rolled back", Applied); err != nil {
			return err
		}
		if r.Pruned {
			return hint.With(stateError{fmt.Errorf("plan %s cannot be rolled back: its backups were pruned", r.ID)},
				fmt.Sprintf("`sbx plan log %s` shows what it did", r.ID))
		}
		s.requestRollback(*r) // it may have been applied during the wait
		r.State = RollingBack
		return nil
	})
	if err != nil {
		return nil, err
	}
	var detail string
	if force {
		detail = "forced"
	}
	s.tryLog(r, audit.PlanRollingBack, detail)
	kept, err = apply.Rollback(ctx, s.planDir(r.ID).work(), force, progress)
	return kept, s.finish(r, err)
}

// requestRollback keeps Prune from the plan's backups, whatever becomes of the
// rollback.
func (s *Store) requestRollback(r Record) {
	if r.State != Applied || r.Pruned {
		return
	}
	if err := apply.RequestRollback(s.planDir(r.ID).work()); err != nil {
		s.noticef("cannot keep `sbx plan prune` from the backups of plan %s: %v", r.ID, err)
	}
}

// awaitsRollback reports whether a rollback of r was asked for and has not finished.
func (s *Store) awaitsRollback(r Record) bool {
	return r.State == Applied && !r.Pruned && apply.RollbackRequested(s.planDir(r.ID).work())
}
