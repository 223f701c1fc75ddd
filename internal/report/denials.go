package report

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/rules"
	"sbx/internal/rules/advice"
)

// maxGroups bounds the memory that a flood of names or ports can take.
const maxGroups = 50_000

// A status says what has become of a denial. The most urgent comes first.
type status uint8

const (
	undecided status = iota
	allowedSince
	settled
)

// A denialKey is all that decides whether a request would be denied again.
type denialKey struct {
	target  allowlists.Target
	policy  *policy
	project string
	reason  allowlists.Reason
	rule    string
	origin  allowlists.Origin
	guarded netip.Addr
}

// A denialGroup sums up the denials that have one key.
type denialGroup struct {
	denialKey
	count       int
	runs        map[audit.RunID]int64 // when each last asked
	first, last time.Time
	status      status
	note        string              // why it needs no decision
	advised     *advice.Explanation // once it is known
}

// A deniedHost sums up the denials of one host.
type deniedHost struct {
	groups  []*denialGroup
	reasons []string
}

type denials struct {
	hosts  map[string]*deniedHost
	groups map[denialKey]*denialGroup
}

func newDenials() denials { return denials{map[string]*deniedHost{}, map[denialKey]*denialGroup{}} }

// add reports false for denials that have no host, or are past maxGroups.
func (d denials) add(u audit.Use, s setting, judge func(denialKey) (status, string)) bool {
	c := denialKey{u.Target, s.policy, s.project, u.Reason, u.Rule, u.Origin, u.Guarded}
	name := u.Target.Host()
	a, host := d.groups[c], d.hosts[name]
	if a == nil {
		if name == "" || len(d.groups) == maxGroups {
			return false
		}
		if host == nil {
			host = new(deniedHost)
			d.hosts[name] = host
		}
		a = &denialGroup{denialKey: c, first: u.First, runs: map[audit.RunID]int64{}}
		a.status, a.note = judge(c)
		d.groups[c], host.groups = a, append(host.groups, a)
	}
	a.count += u.Count
	a.runs[u.Run] = max(a.runs[u.Run], u.Last.UnixMilli())
	if u.First.Before(a.first) {
		a.first = u.First
	}
	if u.Last.After(a.last) {
		a.last = u.Last
	}
	return true
}

// judge says what would become of the request now.
func (c denialKey) judge(now time.Time) (status, string) {
	d := c.policy.decide(c.target, now)
	if d.Allowed() && c.guarded.IsValid() {
		// The log does not say whether the address was one of the host's own, so assume it.
		q := allowlists.Query{Target: c.target, Time: now, Address: &allowlists.Address{IP: c.guarded, Own: true}}
		if atAddress := c.policy.rules.Decide(q); !atAddress.Allowed() {
			d = atAddress
		}
	}
	notAboutRules := c.reason == allowlists.ReasonTooManyNames || c.reason == allowlists.ReasonServerName || c.reason == allowlists.ReasonHostHeader
	switch {
	case c.policy.offline:
		return settled, "the run had no network"
	case c.reason == allowlists.ReasonSelf, c.reason == allowlists.ReasonServe, notAboutRules && d.Allowed():
		return settled, c.policy.explain(c.target, c.reason, now).Note
	case d.Reason == allowlists.ReasonDenied:
		return settled, byRule("denied", d.Rule.Pattern.String(), d.Rule.Origin) + rules.Lifetime(*d.Rule, 0)
	case c.reason == allowlists.ReasonDenied && c.ruleHolds(now):
		return settled, byRule("denied", c.rule, c.origin)
	case !d.Allowed(), c.reason == allowlists.ReasonPrivateAddress && !c.guarded.IsValid() && !d.Rule.Private:
		return undecided, ""
	}
	return allowedSince, byRule("allowed", d.Rule.Scope(), d.Rule.Origin) + rules.Lifetime(*d.Rule, 0)
}

// ruleHolds reports whether the logged deny rule still applies, though the name
// alone does not show it: it was a flag, or it covers the name's address.
func (c denialKey) ruleHolds(now time.Time) bool {
	if strings.HasPrefix(c.origin.List, "--") {
		return true
	}
	pattern, err := allowlists.ParsePattern(c.rule)
	return err == nil && c.policy.rules.Coverage(pattern, now).Reason == allowlists.ReasonDenied
}

func byRule(verb, rule string, origin allowlists.Origin) string {
	return fmt.Sprintf("%s by %q (%s)", verb, rule, origin)
}

// busiestFirst puts connections before look-ups, which say less.
func busiestFirst(a, b *denialGroup) int {
	return cmp.Or(
		cmp.Compare(min(b.target.Port(), 1), min(a.target.Port(), 1)),
		cmp.Compare(b.count, a.count),
		cmp.Compare(a.target.Port(), b.target.Port()),
		cmp.Compare(a.policy.list.Name, b.policy.list.Name),
		cmp.Compare(a.project, b.project),
		cmp.Compare(a.reason, b.reason))
}
