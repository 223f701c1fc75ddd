package tighten

import (
	"maps"
	"slices"
	"strings"

	"sbx/allowlists"
)

// everyRequest is the limit of a plain rule.
var everyRequest allowlists.Requests

// reliedOn returns the limits that the grants for p must go on covering, for
// requests that passed by a rule with the limit used. If no grant covers that
// today, the log cannot tell which would let them pass, so each one counts.
func (x index) reliedOn(p allowlists.Pattern, private bool, used allowlists.Requests) (limits []allowlists.Requests) {
	if x.best(p, private, used) != nil {
		return []allowlists.Requests{used}
	}
	for wider := range p.Covers() {
		for _, g := range x[indexKey{wider, private}] {
			limits = append(limits, g.Requests)
		}
	}
	return limits
}

// used returns the limits of the rules that decided p's requests, in a fixed
// order. A tunnel is credited to any entry for its host, so it counts only if no
// request was seen in one.
func (p *targetUse) used() (limits []allowlists.Requests) {
	for q, read := range p.limits {
		if read || q.IsZero() {
			limits = append(limits, q)
		}
	}
	if limits == nil {
		limits = slices.Collect(maps.Keys(p.limits))
	}
	slices.SortFunc(limits, func(a, b allowlists.Requests) int { return strings.Compare(a.String(), b.String()) })
	return limits
}
