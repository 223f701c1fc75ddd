package tighten

import (
	"fmt"
	"time"

	"sbx/allowlists"
)

// A Replay is the outcome of deciding the window's requests again, by the
// proposed list. A proposal with any Denied is an error.
type Replay struct {
	Requests int `json:"requests"` // that passed, and that the list allows
	Targets  int `json:"targets"`
	Denied   int `json:"denied"`    // of those, by the proposal
	Others   int `json:"elsewhere"` // requests that passed, but that the list does not allow today
}

// check compares the rules before and after a change. It trusts nothing that
// the draft worked out.
func check(before, after []allowlists.Rule, h *History, needs []need, now time.Time) (Replay, error) {
	if err := checkNoWider(before, after, now); err != nil {
		return Replay{}, err
	}
	replay, err := h.replay(allowlists.NewSet(before), allowlists.NewSet(after), now)
	if err != nil {
		return replay, err
	}
	was, is := newIndex(liveGrants(before, nil, now)), newIndex(liveGrants(after, nil, now))
	for _, n := range needs {
		if g := is.best(n.pattern, n.private, n.requests); g == nil || !g.Outlives(&was.best(n.pattern, n.private, n.requests).Rule) {
			return replay, fmt.Errorf("%s would lose a rule that it relies on", n.target)
		}
	}
	return replay, nil
}

// checkNoWider holds for every port, request and time to come: each allow rule lies
// within an old one, and each deny rule is still there.
func checkNoWider(before, after []allowlists.Rule, now time.Time) error {
	old := newIndex(liveGrants(before, nil, now))
	denies := map[string]*allowlists.Rule{} // by scope
	for i := range after {
		switch r := &after[i]; {
		case r.Expired(now):
		case r.Deny:
			if other := denies[r.Scope()]; other == nil || r.Outlives(other) {
				denies[r.Scope()] = r
			}
		case old.shadowing(r, nil) == nil:
			return fmt.Errorf("%s would allow more than before", r.Scope())
		}
	}
	for i := range before {
		if r := &before[i]; r.Deny && !r.Expired(now) && (denies[r.Scope()] == nil || !denies[r.Scope()].Outlives(r)) {
			return fmt.Errorf("the deny rule %s would be lifted", r.Scope())
		}
	}
	return nil
}

// replay asks the proxy's own questions about each request that passed.
func (h *History) replay(before, after *allowlists.Set, now time.Time) (r Replay, err error) {
	for t, p := range h.targets {
		broken := false
		if allows(before, t, now) {
			r.Requests, r.Targets = r.Requests+p.Requests, r.Targets+1
			broken = !allows(after, t, now)
		} else {
			r.Others += p.Requests
		}
		for addr := range p.guarded {
			for _, own := range []bool{false, true} { // the log does not say
				// The waiver leaves the address as the only question.
				q := allowlists.Query{Target: t, Time: now, Waiver: allowlists.Approval, Address: &allowlists.Address{IP: addr, Own: own}}
				broken = broken || before.Decide(q).Allowed() && !after.Decide(q).Allowed()
			}
		}
		if broken {
			r.Denied, err = r.Denied+p.Requests, fmt.Errorf("%s passed, and would be denied", t)
		}
	}
	return r, err
}
