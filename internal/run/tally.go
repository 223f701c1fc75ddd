package run

import (
	"slices"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/rules/advice"
)

// tally adds the run's requests to the result. A failure matters only if the exit
// code depends on them.
func (r *runner) tally(id audit.RunID) error {
	tally, err := r.log.Tally(id)
	if err != nil && !r.Profile.FailOnDeny {
		r.Warn(err)
		return nil
	}
	r.result.Allowed, r.result.Others = tally.Allowed, tally.Others
	rules := r.currentRules()
	r.result.List = advice.EditableList(rules)
	for _, d := range byTarget(tally.Denied) {
		r.result.Denied = append(r.result.Denied, Denial{d, advise(rules, d)})
	}
	return err
}

func advise(rules *allowlists.Set, d audit.Denial) advice.Explanation {
	if d.Reason == allowlists.ReasonCredential {
		return advice.Explanation{Note: "a request carried a credential other than its secret; if that is yours, use --foreign-credentials"}
	}
	if path, err := allowlists.ParsePath(d.Path); err == nil && d.Method != "" && d.Reason != allowlists.ReasonPrivateAddress {
		return advice.Explain(rules, allowlists.Query{Target: d.Target, Request: &allowlists.Request{Method: d.Method, Path: path}}, allowlists.ReasonRequest, advice.EditableList(rules))
	}
	return advice.Explain(rules, allowlists.Query{Target: d.Target}, d.Reason, advice.EditableList(rules))
}

// byTarget leaves one denial a target, with its most frequent reason. Look-ups
// count towards a connection to their host, if there was one.
func byTarget(denials []audit.Denial) (merged []audit.Denial) {
	for _, lookups := range []bool{false, true} {
		for _, d := range denials {
			if (d.Target.Port() == 0) != lookups {
				continue
			}
			i := slices.IndexFunc(merged, func(old audit.Denial) bool {
				return old.Target == d.Target || lookups && old.Target.Host() == d.Target.Host()
			})
			if i < 0 {
				merged = append(merged, d)
			} else {
				merged[i].Count += d.Count
			}
		}
	}
	slices.SortStableFunc(merged, func(a, b audit.Denial) int { return b.Count - a.Count })
	return merged
}
