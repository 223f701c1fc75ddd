package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/internal/audit"
	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/plan/apply"
	"sbx/internal/text/units"
)

// shortestDigest is how many digits of a digest name it. Fewer could be forged.
const shortestDigest = 32

// A Review is a plan with the result of its dry run.
type Review struct {
	Record
	Plan   *plan.Plan
	Report plan.Report // empty for a plan that can no longer be applied
	Blobs  string
	Kept   []string // the later edits that a rollback or a recovery took out of the tree
}

// Review makes a dry run of a plan against its tree as that is now. What is
// wrong with the plan is in the report, and is not an error.
func (s *Store) Review(id ID) (Review, error) {
	r, err := s.Get(id)
	if err != nil {
		return Review{}, err
	}
	pd := s.planDir(r.ID)
	p, err := pd.readPlan(r)
	if err != nil {
		return Review{}, err
	}
	review := Review{Record: r, Plan: p, Blobs: pd.blobs()}
	if review.Kept, err = apply.Kept(pd.work()); err != nil {
		return Review{}, err
	}
	if !r.State.Open() {
		return review, nil
	}
	base, err := pd.readBase()
	if err != nil {
		return Review{}, err
	}
	if review.Report, err = s.dryRun(pd, r, p, apply.Refresh(pd.work(), base)); err != nil {
		review.Report.Problems = asProblems(err)
	}
	addHints(r, review.Report.Problems)
	return review, nil
}

// Validate is Review with an event in the log.
func (s *Store) Validate(id ID) (Review, error) {
	review, err := s.Review(id)
	if err == nil && review.State.Open() {
		s.tryLog(review.Record, audit.PlanValidated, units.Count(len(review.Report.Problems), "problem"))
	}
	return review, err
}

// dryRun fails if the root cannot be used at all.
func (s *Store) dryRun(pd planDir, r Record, p *plan.Plan, base plan.Base) (plan.Report, error) {
	if r.Origin.fromSnapshot() {
		return dryRunVerbatim(pd, r, p, base)
	}
	allowed, err := s.allow(r.Root, r.Origin)
	if err != nil {
		return plan.Report{}, err
	}
	root, err := openRoot(r.Root)
	if err != nil {
		return plan.Report{}, err
	}
	defer root.Close()
	policy, err := s.policy(r, allowed)
	if err != nil {
		return plan.Report{}, err
	}
	if policy.Base = base; r.Origin.Kind == Stage {
		policy.Blobs, policy.IsProgram = pd.blobs(), s.programOutside(r.Root)
	}
	report, err := s.check(root, p, policy)
	if err != nil {
		return plan.Report{}, err
	}
	if len(report.Problems) == 0 && base != nil {
		report.Conflicts = newerFiles(r, base, report.Base)
		for _, path := range report.Conflicts {
			report.Problems = append(report.Problems, plan.Problem{Cause: fmt.Sprintf("%q has changed since the plan was made", path), Hint: plan.StaleHint})
		}
	}
	report.Problems = append(report.Problems, checkZeroCaps(policy.Caps, report.Totals)...)
	if err := apply.CheckSpace(r.Root, string(pd), report.Totals); err != nil {
		report.Problems = append(report.Problems, asProblems(err)...)
	}
	return report, nil
}

// checkZeroCaps enforces the caps that are set to 0, which the dry run takes for none.
func checkZeroCaps(caps, t plan.Totals) (problems plan.Problems) {
	if caps.Deletions == 0 && t.Deletions > 0 {
		problems = append(problems, plan.Problem{Cause: "the plan deletes or overwrites files, and max-deletions is 0"})
	}
	if caps.Bytes == 0 && t.Bytes > 0 {
		problems = append(problems, plan.Problem{Cause: "the plan writes data, and max-bytes is 0"})
	}
	return problems
}

// newerFiles finds the files that the plan touches, that have no stamp from when
// it was made, and that are newer than it. A dry run that failed at first can
// leave such gaps.
func newerFiles(r Record, then, now plan.Base) []string {
	late := maps.Clone(now)
	maps.DeleteFunc(late, func(path string, stamp plan.Stamp) bool {
		_, known := then[path]
		return known || stamp.Changed < r.Created.UnixNano()
	})
	return slices.Sorted(maps.Keys(late))
}

// Approve lets a valid plan be applied. Unless digest is "", it is that of the
// content which the person has seen.
func (s *Store) Approve(id ID, digest string) error {
	review, err := s.Review(id)
	if err != nil {
		return err
	}
	if digest != "" && (len(digest) < shortestDigest || !strings.HasPrefix(review.Digest, digest)) {
		return hint.With(fmt.Errorf("plan %s does not have the digest %q", review.ID, digest),
			fmt.Sprintf("read it with `sbx plan show %s`, and give at least %d digits of its digest", review.ID, shortestDigest))
	}
	if problems := review.Report.Problems; len(problems) > 0 {
		return problems
	}
	r, err := s.update(review.ID, func(r *Record) error {
		if err := r.expectOpen("approved"); err != nil {
			return err
		}
		r.State, r.Approval, r.Attempts, r.Reason = Approved, review.Digest, 0, ""
		return nil
	})
	if err == nil {
		s.tryLog(r, audit.PlanApproved, "by a person")
	}
	return err
}

// ConfirmLast fails if r, which a person has called Last, may not be the plan that
// they read: it came in unasked, while an earlier one of its project was still open.
func (s *Store) ConfirmLast(r Record) error {
	if r.Origin.Kind != Inbox && r.Origin.Kind != API || !r.State.Open() {
		return nil
	}
	records, err := s.List()
	for _, other := range slices.Backward(records) {
		if other.ID != r.ID && other.State.Open() && s.shareProject(r, other) {
			return errLastMoved(r, other)
		}
	}
	return err
}

// Reject ends a plan that has not been applied.
func (s *Store) Reject(id ID, why string) error {
	r, err := s.update(id, func(r *Record) error {
		if err := r.expectOpen("rejected"); err != nil {
			return err
		}
		r.State, r.Approval, r.Reason = Rejected, "", why
		return nil
	})
	if err == nil {
		s.tryLog(r, audit.PlanRejected, why)
	}
	return err
}
