package store

import (
	"context"
	"errors"
	"time"

	"sbx/internal/audit"
	"sbx/internal/plan/apply"
)

// Apply carries out a plan, wholly or not at all. It waits while another plan changes
// the same tree. It fails with ErrNotApproved unless a person or [plan.auto] allows
// it, and with plan.Problems if the dry run finds any.
func (s *Store) Apply(ctx context.Context, id ID, progress func(done, total int)) error {
	r, err := s.Get(id)
	if err != nil {
		return err
	}
	if r.State.Open() {
		if err := s.checkApproved(r); err != nil {
			return err
		}
	}
	lock, err := s.lockAndRecover(ctx, r)
	if err != nil {
		return err
	}
	defer lock.unlock()

	review, err := s.Review(r.ID)
	if err != nil {
		return s.refuse(r.ID, err)
	}
	if problems := review.Report.Problems; len(problems) > 0 {
		return s.refuse(r.ID, problems)
	}
	if r, err = s.begin(review); err != nil {
		return err
	}
	pd := s.planDir(r.ID)
	return s.finish(r, apply.Apply(ctx, apply.Request{
		Root: r.Root, Dir: pd.work(), Blobs: pd.blobs(), Steps: review.Report.Steps, Base: review.Report.Base, Progress: progress,
	}))
}

// ApproveAndApply is Approve and then Apply, for the plan that r describes.
func (s *Store) ApproveAndApply(ctx context.Context, r Record, digest string, progress func(done, total int)) error {
	// A plan in the wrong state gets Apply's message for that.
	if err := s.Approve(r.ID, digest); err != nil && (r.State.Open() || !errors.Is(err, ErrState)) {
		return err
	}
	return s.Apply(ctx, r.ID, progress)
}

// begin marks the plan as being applied. The limits of [plan.auto] are checked and
// used up under one lock, so two plans cannot both take what is left.
func (s *Store) begin(review Review) (Record, error) {
	return s.update(review.ID, func(r *Record) error {
		if err := r.expectOpen("applied"); err != nil {
			return err
		}
		r.Totals = review.Report.Totals
		if err := s.checkApproved(*r); err != nil {
			return err
		}
		if !r.approved() {
			if err := checkCarriesNothing(review); err != nil {
				return err
			}
			r.Granted = time.Now()
			if err := s.logEvent(*r, audit.PlanApproved, "by the rule [plan.auto]", nil); err != nil {
				return err
			}
		}
		r.State, r.Attempts, r.Reason = Applying, r.Attempts+1, ""
		return s.logEvent(*r, audit.PlanApplying, "", nil) // nothing is applied unlogged
	})
}

// refuse records why a plan could not be begun, and returns that cause.
func (s *Store) refuse(id ID, cause error) error {
	r, err := s.update(id, func(r *Record) error {
		if err := r.expectOpen("applied"); err != nil {
			return err
		}
		r.State, r.Attempts, r.Reason = Failed, r.Attempts+1, cause.Error()
		return nil
	})
	if err == nil {
		s.tryLog(r, audit.PlanFailed, r.Reason)
	}
	return cause
}

// finish ends an apply or a rollback that returned cause.
func (s *Store) finish(r Record, cause error) error {
	if _, err := s.reconcile(r, cause); err != nil {
		return errors.Join(unfinished(r, err), cause)
	}
	return cause
}
