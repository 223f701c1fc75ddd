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
func (d *Store) Recover() error {
	records, err := d.List()
	if err != nil {
		return err
	}
	for _, r := range records {
		if !r.State.Busy() {
			continue
		}
		lock, err := d.tryLockPlan(r)
		if err == nil {
			err = d.recoverPlan(r.ID)
			lock.unlock()
		}
		if err != nil && !errors.Is(err, statefile.ErrLocked) {
			d.noticef("%v", err)
		}
	}
	drafts, draftsErr := d.abandoned(draftsFolder)
	for _, c := range drafts {
		c.discard()
	}
	stages, stagesErr := d.abandoned(stagesFolder)
	for _, c := range stages {
		if err := d.rescue(c); err != nil {
			d.noticef("cannot make a plan of the interrupted staged run in %s: %v", c.stage(), err)
		}
		c.release()
	}
	return errors.Join(draftsErr, stagesErr)
}

// lockAndRecover waits for the turn of a plan, in whose tree nothing is then half done.
func (d *Store) lockAndRecover(ctx context.Context, of Record) (treeLock, error) {
	for {
		lock, err := d.lockPlan(ctx, of)
		if err != nil {
			return nil, err
		}
		records, err := d.List()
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
		// Whoever had the turn before was killed, and its root may be wider.
		if lock, err = d.lockPlan(ctx, records[i]); err != nil {
			return nil, err
		}
		err = d.recoverPlan(records[i].ID)
		lock.unlock()
		if err != nil {
			return nil, err
		}
	}
}

// recoverPlan needs the turn of the plan's root.
func (d *Store) recoverPlan(id ID) error {
	r, err := d.Get(id)
	if err != nil || !r.State.Busy() {
		return err
	}
	settled, err := d.settle(r, errInterrupted)
	if err != nil {
		return unfinished(r, err)
	}
	work, outcome := "apply", "the files are as they were before the plan"
	if r.State == RollingBack {
		work = "rollback"
	}
	if settled.State == Applied {
		outcome = "the plan is applied in full"
	}
	d.note(settled, audit.PlanRecovered, outcome)
	d.noticef("recovered the interrupted %s of plan %s in %s: %s", work, r.ID, r.Root, outcome)
	kept, err := apply.Kept(d.folder(r.ID).work())
	for _, path := range kept {
		d.noticef("kept a later edit: %s", path)
	}
	return err
}

func unfinished(r Record, cause error) error {
	return hint.With(fmt.Errorf("plan %s is half done in %s, and cannot be recovered yet: %w", r.ID, r.Root, cause),
		"remove the cause, and run `sbx plan list`: every `sbx plan` command tries again")
}

// settle brings a busy plan's record in line with its journal. The work on it
// ended with cause.
func (d *Store) settle(r Record, cause error) (Record, error) {
	work := d.folder(r.ID).work()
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
		d.noteApplied(r)
	case r.State == Applying:
		if state = Failed; stopped && r.approved() {
			state = Approved
		} else if stopped {
			state = Pending
		}
		d.note(r, audit.PlanFailed, reason)
	case tree == apply.RolledBack:
		state, reason = RolledBack, ""
		d.note(r, audit.PlanRolledBack, "")
	default:
		d.note(r, audit.PlanRollbackFailed, reason)
		state, reason = Applied, ""
	}
	return d.update(r.ID, func(r *Record) error {
		r.State, r.Reason = state, reason
		return nil
	})
}

// Peek returns what List would, without opening the store: it changes nothing and
// needs no settings. It also reports whether Open would find work to recover.
func Peek(paths config.Paths) (records []Record, interrupted bool, err error) {
	dir := plansDir(paths)
	if records, err = list(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	var work []string
	for _, r := range records {
		if r.State.Busy() {
			work = append(work, filepath.Join(dir, string(r.ID)))
		}
	}
	stages, _ := os.ReadDir(filepath.Join(dir, stagesFolder)) // there need be none
	for _, e := range stages {
		work = append(work, filepath.Join(dir, stagesFolder, e.Name()))
	}
	return records, slices.ContainsFunc(work, isAbandoned), err
}

func isAbandoned(dir string) bool {
	held, _ := statefile.Lease(dir).Held() // in doubt, it counts as held
	return !held
}
