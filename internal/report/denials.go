package report

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
)

// maxAskings bounds the memory that a flood of names or ports can take.
const maxAskings = 50_000

// A status says what has become of a denial. The most pressing comes first.
type status uint8

const (
	undecided status = iota
	allowedSince
	settled
)

// A cause is all that bears on whether a request would be denied again.
type cause struct {
	target  allowlists.Target
	policy  *policy
	reason  allowlists.Reason
	rule    string
	origin  allowlists.Origin
	guarded netip.Addr
}

// An asking sums up the denials that have one cause.
type asking struct {
	cause
	count  int
	status status
	note   string // why it needs no decision
}

// A deniedHost sums up the denials of one host.
type deniedHost struct {
	askings     []*asking
	first, last time.Time
	runs        map[audit.RunID]int64 // when each last asked
}

type denials struct {
	hosts   map[string]*deniedHost
	askings map[cause]*asking
}

func newDenials() denials { return denials{map[string]*deniedHost{}, map[cause]*asking{}} }

// add reports false for denials that have no name, or for which there is no room.
func (d denials) add(u audit.Use, p *policy, judge func(cause) (status, string)) bool {
	c := cause{u.Target, p, u.Reason, u.Rule, u.Origin, u.Guarded}
	name := u.Target.Host()
	a, host := d.askings[c], d.hosts[name]
	if a == nil {
		if name == "" || len(d.askings) == maxAskings {
			return false
		}
		if host == nil {
			host = &deniedHost{first: u.First, runs: map[audit.RunID]int64{}}
			d.hosts[name] = host
		}
		a = &asking{cause: c}
		a.status, a.note = judge(c)
		d.askings[c], host.askings = a, append(host.askings, a)
	}
	a.count += u.Count
	host.runs[u.Run] = max(host.runs[u.Run], u.Last.UnixMilli())
	if u.First.Before(host.first) {
		host.first = u.First
	}
	if u.Last.After(host.last) {
		host.last = u.Last
	}
	return true
}

// judge says what would become of the request now.
func (c cause) judge(now time.Time) (status, string) {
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
		return settled, byRule("denied", d.Rule.Pattern.String(), d.Rule.Origin)
	case c.reason == allowlists.ReasonDenied && c.ruleHolds(now):
		return settled, byRule("denied", c.rule, c.origin)
	case !d.Allowed(), c.reason == allowlists.ReasonPrivateAddress && !c.guarded.IsValid() && !d.Rule.Private:
		return undecided, ""
	}
	return allowedSince, byRule("allowed", d.Rule.Scope(), d.Rule.Origin)
}

// ruleHolds reports whether the deny rule on record stands, though the name
// alone does not show it: it was a flag, or it covers the name's address.
func (c cause) ruleHolds(now time.Time) bool {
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
func busiestFirst(a, b *asking) int {
	return cmp.Or(
		cmp.Compare(min(b.target.Port(), 1), min(a.target.Port(), 1)),
		cmp.Compare(b.count, a.count),
		cmp.Compare(a.target.Port(), b.target.Port()),
		cmp.Compare(a.policy.list, b.policy.list),
		cmp.Compare(a.reason, b.reason))
}
