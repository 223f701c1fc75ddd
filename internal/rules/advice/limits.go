package advice

import (
	"slices"
	"time"

	"sbx/allowlists"
)

// Limits are the allow rules that name methods or paths. Allows add up, so a
// rule that allows every request to the same host would override one.
type Limits struct {
	// The keys state no port.
	at     map[allowlists.Pattern][]*allowlists.Rule
	within map[allowlists.Pattern][]*allowlists.Rule // also those for fewer hosts
}

// LimitsOf returns those among rules that are live at now. The zero time takes all.
func LimitsOf(rules []allowlists.Rule, now time.Time) Limits {
	l := Limits{map[allowlists.Pattern][]*allowlists.Rule{}, map[allowlists.Pattern][]*allowlists.Rule{}}
	for _, r := range rules {
		if !r.Deny && !r.Requests.IsZero() && !r.Expired(now) {
			l.at[hostsOf(r.Pattern)] = append(l.at[hostsOf(r.Pattern)], &r)
			for wider := range hostsOf(r.Pattern).Covers() {
				l.within[wider] = append(l.within[wider], &r)
			}
		}
	}
	return l
}

// OverriddenBy returns a rule that allowing every request to p would override for
// some host and port, or nil.
func (l Limits) OverriddenBy(p allowlists.Pattern) *allowlists.Rule {
	near := [][]*allowlists.Rule{l.within[hostsOf(p)]}
	for wider := range hostsOf(p).Covers() {
		near = append(near, l.at[wider])
	}
	for _, rules := range near {
		if i := slices.IndexFunc(rules, func(r *allowlists.Rule) bool { return sharePort(p, r.Pattern) }); i >= 0 {
			return rules[i]
		}
	}
	return nil
}

func hostsOf(p allowlists.Pattern) allowlists.Pattern { return p.WithPortsOf(allowlists.Pattern{}) }

func sharePort(p, q allowlists.Pattern) bool {
	low, high := min(p.Port(), q.Port()), max(p.Port(), q.Port())
	return p.EveryPort() || q.EveryPort() || low == high || low == 0 && (high == 80 || high == 443)
}
