package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sbx/internal/audit"
	"sbx/internal/hint"
	"sbx/internal/plan/apply"
)

// Apply carries out a plan, wholly or not at all, once it is the root's turn.
// It fails with ErrNotApproved unless a person or the rule for small plans
// allows it, and with plan.Problems if the dry run finds any.
func (d *Store) Apply(ctx context.Context, id ID, progress func(done, total int)) error {
	r, err := d.Get(id)
	if err != nil {
		return err
	}
	if r.State.Open() {
		if err := d.permit(r); err != nil {
			return err
		}
	}
	lock, err := d.lockAndRecover(ctx, r)
	if err != nil {
		return err
	}
	defer lock.unlock()

	review, err := d.Review(r.ID)
	if err != nil {
		return d.refuse(r.ID, err)
	}
	if problems := review.Report.Problems; len(problems) > 0 {
		return d.refuse(r.ID, problems)
	}
	if r, err = d.begin(review); err != nil {
		return err
	}
	f := d.folder(r.ID)
	return d.conclude(r, apply.Apply(ctx, apply.Request{
		Root: r.Root, Dir: f.work(), Blobs: f.blobs(), Steps: review.Report.Steps, Base: review.Report.Base, Progress: progress,
	}))
}

// ApproveAndApply is Approve and then Apply, for the plan that r describes.
func (d *Store) ApproveAndApply(ctx context.Context, r Record, digest string, progress func(done, total int)) error {
	// A plan in the wrong state gets Apply's message for that.
	if err := d.Approve(r.ID, digest); err != nil && (r.State.Open() || !errors.Is(err, ErrState)) {
		return err
	}
	return d.Apply(ctx, r.ID, progress)
}

// begin marks the plan as being applied. The rule is asked and charged under one
// lock, so two plans cannot both take what is left of it.
func (d *Store) begin(review Review) (Record, error) {
	return d.update(review.ID, func(r *Record) error {
		if err := r.expectOpen("applied"); err != nil {
			return err
		}
		r.Totals = review.Report.Totals
		if err := d.permit(*r); err != nil {
			return err
		}
		if !r.approved() {
			if err := carriesNothing(review); err != nil {
				return err
			}
			r.Granted = time.Now()
			if err := d.record(*r, audit.PlanApproved, "by the rule [plan.auto]", nil); err != nil {
				return err
			}
		}
		r.State, r.Attempts, r.Reason = Applying, r.Attempts+1, ""
		return d.record(*r, audit.PlanApplying, "", nil) // nothing is applied unlogged
	})
}

// refuse notes why a plan could not even be begun, and returns that cause.
func (d *Store) refuse(id ID, cause error) error {
	r, err := d.update(id, func(r *Record) error {
		if err := r.expectOpen("applied"); err != nil {
			return err
		}
		r.State, r.Attempts, r.Reason = Failed, r.Attempts+1, cause.Error()
		return nil
	})
	if err == nil {
		d.note(r, audit.PlanFailed, r.Reason)
	}
	return cause
}

// Rollback takes an applied plan back, wholly or not at all. It fails with an
// *apply.Conflict if that would lose later edits, unless it is forced: then it
// returns where it has kept them.
func (d *Store) Rollback(ctx context.Context, id ID, force bool, progress func(done, total int)) (kept []string, err error) {
	r, err := d.Get(id)
	if err != nil {
		return nil, err
	}
	d.requestRollback(r)
	lock, err := d.lockAndRecover(ctx, r)
	if err != nil {
		return nil, err
	}
	defer lock.unlock()
	root, err := openRoot(r.Root)
	if err != nil {
		return nil, err
	}
	root.Close()

	r, err = d.update(r.ID, func(r *Record) error {
		if err := r.expect("rolled back", Applied); err != nil {
			return err
		}
		if r.Pruned {
			return hint.With(stateError{fmt.Errorf("plan %s cannot be rolled back: its backups were pruned", r.ID)},
				fmt.Sprintf("`sbx plan log %s` shows what it did", r.ID))
		}
		d.requestRollback(*r) // it may have been applied during the wait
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
	d.note(r, audit.PlanRollingBack, detail)
	kept, err = apply.Rollback(ctx, d.folder(r.ID).work(), force, progress)
	return kept, d.conclude(r, err)
}

// conclude ends an apply or a rollback that returned cause.
func (d *Store) conclude(r Record, cause error) error {
	if _, err := d.settle(r, cause); err != nil {
		return errors.Join(unfinished(r, err), cause)
	}
	return cause
}
