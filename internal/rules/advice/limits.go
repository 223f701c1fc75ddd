package advice

import (
	"slices"
	"time"

	"sbx/allowlists"
)

// Limits are the allow rules that name methods or paths. Allows add up, so a
// rule that allows every request to the same host would override one.
type Limits []allowlists.Rule

// LimitsOf returns those among rules that are live.
func LimitsOf(rules []allowlists.Rule, now time.Time) (limits Limits) {
	for _, r := range rules {
		if !r.Deny && !r.Requests.IsZero() && !r.Expired(now) {
			limits = append(limits, r)
		}
	}
	return limits
}

// OverriddenBy returns a rule that allowing every request to p would override for
// some host and port, or nil.
func (l Limits) OverriddenBy(p allowlists.Pattern) *allowlists.Rule {
	for i := range l {
		if q := l[i].Pattern; sharePort(p, q) && (hostsWithin(p, q) || hostsWithin(q, p)) {
			return &l[i]
		}
	}
	return nil
}

func hostsWithin(p, wider allowlists.Pattern) bool {
	return slices.Contains(slices.Collect(p.WithPortsOf(wider).Covers()), wider)
}

func sharePort(p, q allowlists.Pattern) bool {
	low, high := min(p.Port(), q.Port()), max(p.Port(), q.Port())
	return p.EveryPort() || q.EveryPort() || low == high || low == 0 && (high == 80 || high == 443)
}
