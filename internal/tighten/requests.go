package tighten

import (
	"maps"
	"slices"
	"strings"

	"sbx/allowlists"
)

// everyRequest is the limit of a plain rule.
var everyRequest allowlists.Requests

// admitsAll reports whether wide surely matches every request that narrow does.
// When it cannot tell from their spelling it says no, which only keeps an entry.
func admitsAll(wide, narrow allowlists.Requests) bool {
	return wide.IsZero() || wide == narrow ||
		coversEach(wide.Methods(), narrow.Methods(), func(a, b string) bool { return a == b }) &&
			coversEach(wide.Paths(), narrow.Paths(), coversPath)
}

// coversEach takes an empty list for everything.
func coversEach(wide, narrow []string, covers func(wide, narrow string) bool) bool {
	uncovered := func(n string) bool { return !slices.ContainsFunc(wide, func(w string) bool { return covers(w, n) }) }
	return len(wide) == 0 || len(narrow) > 0 && !slices.ContainsFunc(narrow, uncovered)
}

func coversPath(wide, narrow string) bool {
	dir, open := strings.CutSuffix(wide, "/*")
	rest, below := strings.CutPrefix(narrow, dir+"/")
	return wide == narrow || open && below && rest != "" && !strings.ContainsAny(rest, "%;")
}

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
