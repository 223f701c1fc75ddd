package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/plan/apply"
	"sbx/internal/statefile"
)

var errInterrupted = errors.New("it was interrupted")

// Recover ends what a killed sbx left half done, and leaves live work alone.
// Open does so too. What cannot be recovered yet is a notice, and holds up only
// the plans for the same tree.
func (s *Store) Recover() error {
	records, err := s.List()
	if err != nil {
		return err
	}
	for _, r := range records {
		if !r.State.Busy() {
			continue
		}
		lock, err := s.tryLockPlan(r)
		if err == nil {
			err = s.recoverPlan(r.ID)
			lock.unlock()
		}
		if err != nil && !errors.Is(err, statefile.ErrLocked) {
			s.noticef("%v", err)
		}
	}
	drafts, draftsErr := s.abandoned(draftsDir)
	for _, tmp := range drafts {
		tmp.discard()
	}
	stages, stagesErr := s.abandoned(stagesDir)
	for _, tmp := range stages {
		if err := s.recoverStage(tmp); err != nil {
			s.noticef("cannot make a plan of the interrupted staged run in %s: %v", tmp.stage(), err)
		}
		tmp.release()
	}
	return errors.Join(draftsErr, stagesErr)
}

// lockAndRecover waits for the lock on a plan's tree, and first recovers any plan that
// was left half done in it.
func (s *Store) lockAndRecover(ctx context.Context, of Record) (treeLock, error) {
	for {
		lock, err := s.lockPlan(ctx, of)
		if err != nil {
			return nil, err
		}
		records, err := s.List()
		i := slices.IndexFunc(records, func(r Record) bool {
			return r.State.Busy() && (fstree.Within(r.Root, of.Root) || fstree.Within(of.Root, r.Root))
		})
		if err == nil && i < 0 {
			return lock, nil
		}
		lock.unlock()
		if err != nil {
			return nil, err
		}
		// The lock's last holder was killed, and its root may be wider.
		if lock, err = s.lockPlan(ctx, records[i]); err != nil {
			return nil, err
		}
		err = s.recoverPlan(records[i].ID)
		lock.unlock()
		if err != nil {
			return nil, err
		}
	}
}

// recoverPlan ends a plan that is half done. The caller holds the lock on its tree.
func (s *Store) recoverPlan(id ID) error {
	r, err := s.Get(id)
	if err != nil || !r.State.Busy() {
		return err
	}
	now, err := s.reconcile(r, errInterrupted)
	if err != nil {
		return unfinished(r, err)
	}
	work, outcome := "apply", "the files are as they were before the plan"
	if r.State == RollingBack {
		work = "rollback"
	}
	if now.State == Applied {
		outcome = "the plan is applied in full"
	}
	s.tryLog(now, audit.PlanRecovered, outcome)
	s.noticef("recovered the interrupted %s of plan %s in %s: %s", work, r.ID, r.Root, outcome)
	kept, err := apply.Kept(s.planDir(r.ID).work())
	for _, path := range kept {
		s.noticef("kept a later edit: %s", path)
	}
	return err
}

func unfinished(r Record, cause error) error {
	return hint.With(fmt.Errorf("plan %s is half done in %s, and cannot be recovered yet: %w", r.ID, r.Root, cause),
		"remove the cause, and run `sbx plan list`: every `sbx plan` command tries again")
}

// reconcile brings a busy plan's record in line with its journal. The work on it
// ended with cause.
func (s *Store) reconcile(r Record, cause error) (Record, error) {
	work := s.planDir(r.ID).work()
	tree, err := apply.Inspect(work)
	if err == nil && tree == apply.Interrupted {
		tree, err = apply.Recover(work)
	}
	if err != nil {
		return Record{}, err
	}
	var state State
	var reason string
	if cause != nil {
		reason = cause.Error()
	}
	stopped := errors.Is(cause, errInterrupted) || errors.Is(cause, context.Canceled)
	if stopped {
		reason = errInterrupted.Error()
	}
	switch {
	case r.State == Applying && tree == apply.Applied:
		state, reason = Applied, ""
		s.logApplied(r)
	case r.State == Applying:
		if state = Failed; stopped && r.approved() {
			state = Approved
		} else if stopped {
			state = Pending
		}
		s.tryLog(r, audit.PlanFailed, reason)
	case tree == apply.RolledBack:
		state, reason = RolledBack, ""
		s.tryLog(r, audit.PlanRolledBack, "")
	default:
		s.tryLog(r, audit.PlanRollbackFailed, reason)
		state, reason = Applied, ""
	}
	return s.update(r.ID, func(r *Record) error {
		r.State, r.Reason = state, reason
		return nil
	})
}

// Peek returns what List would, without opening the store: it changes nothing and
// needs no settings. It also reports whether Open would find work to recover.
func Peek(paths config.Paths, cache *statefile.Cache[Record]) (records []Record, interrupted bool, err error) {
	dir := plansDir(paths)
	if records, err = list(dir, cache); errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	var work []string
	for _, r := range records {
		if r.State.Busy() {
			work = append(work, filepath.Join(dir, string(r.ID)))
		}
	}
	stages, _ := os.ReadDir(filepath.Join(dir, stagesDir)) // there need be none
	for _, e := range stages {
		work = append(work, filepath.Join(dir, stagesDir, e.Name()))
	}
	return records, slices.ContainsFunc(work, isAbandoned), err
}

func isAbandoned(dir string) bool {
	held, _ := statefile.Lease(dir).Held() // in doubt, it counts as held
	return !held
}
