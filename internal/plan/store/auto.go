package store

import (
	"errors"
	"fmt"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// ErrNotApproved is the error of Apply for a plan that waits for a person.
var ErrNotApproved = errors.New("is not approved")

// checkApproved fails unless a person or [plan.auto] lets r be applied.
//
// What [plan.auto] has let through is read from the records, which outlast its window. A
// plan counts from when it is let through, even if it then fails or is rolled back.
func (s *Store) checkApproved(r Record) error {
	if r.approved() {
		return nil
	}
	refuse := func(why string) error {
		return hint.With(fmt.Errorf("plan %s %w%s", r.ID, ErrNotApproved, why),
			fmt.Sprintf("read it with `sbx plan show %s`, then run `sbx plan apply --yes %[1]s`", r.ID))
	}
	rule := s.settings.Plan.Auto
	if rule.Caps.Operations == 0 || r.Origin.fromSnapshot() {
		return refuse("")
	}
	records, err := s.List()
	if err != nil {
		return err
	}
	sum, since := r.Totals, time.Now().Add(-rule.Window)
	for _, other := range records {
		if other.State == Unreadable {
			return refuse(fmt.Sprintf(", and [plan.auto] cannot tell what the unreadable plan %s has used", other.ID))
		}
		if other.ID != r.ID && other.Granted.After(since) {
			sum.Operations += other.Totals.Operations
			sum.Deletions += other.Totals.Deletions
			sum.Bytes += other.Totals.Bytes
		}
	}
	var would, limit string
	switch {
	case sum.Operations > rule.Caps.Operations:
		would, limit = units.Count(sum.Operations, "operation"), fmt.Sprint(rule.Caps.Operations)
	case sum.Deletions > rule.Caps.Deletions:
		would, limit = units.Count(sum.Deletions, "deletion"), fmt.Sprint(rule.Caps.Deletions)
	case sum.Bytes > rule.Caps.Bytes:
		would, limit = units.Bytes(sum.Bytes), units.Bytes(rule.Caps.Bytes)
	default:
		return nil
	}
	return refuse(fmt.Sprintf(": it would make %s within %s, and [plan.auto] allows %s", would, units.Duration(rule.Window), limit))
}

// checkCarriesNothing fails if a directory would take a protected path along. However
// small the plan is, that changes what the host runs, so a person must see it.
func checkCarriesNothing(review Review) error {
	for _, effect := range review.Report.Effects {
		if effect.Carries != "" {
			return hint.With(fmt.Errorf("plan %s %w: [plan.auto] does not move or delete the protected %q", review.ID, ErrNotApproved, effect.Carries),
				fmt.Sprintf("read it with `sbx plan show %s`, then run `sbx plan apply --yes %[1]s`", review.ID))
		}
	}
	return nil
}
