package last

import (
	"sbx/internal/plan/store"
)

// Plan returns the plan that id names. Unless the user has also named it by its
// digest, `last` must not have moved on since they read a plan.
func Plan(plans *store.Store, id store.ID, to Intent, hasDigest bool) (store.Record, error) {
	if id != store.Last {
		return plans.Get(id)
	}
	r, own, err := plans.Last(".")
	switch {
	case err != nil || to == ToRead:
		return r, err
	case !own:
		return r, errOtherProject("plan", string(r.ID), r.Root, "plan show")
	case hasDigest:
		return r, nil
	}
	return r, plans.ConfirmShown(r)
}
