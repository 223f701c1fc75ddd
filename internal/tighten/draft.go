package tighten

import (
	"slices"
	"time"

	"sbx/allowlists"
)

// An entry is a rule or an include of the list, and what is left of it.
type entry struct {
	text    string
	rule    *allowlists.Rule // nil for an include
	include *Include
	grants  []*grant

	hold       Cause  // if set, why it is not judged by its use
	changed    bool   // its grants are no longer those that it had
	whyBroad   string // why a grant of it is broader than its use
	replacedBy *grant // one that met a need which this entry could have met
}

// frozen reports whether e stays even if other entries shadow it.
func (e *entry) frozen() bool { return e.hold == Pinned || e.hold == SignIn || e.hold == Included }

// isIntactPreset reports whether e is a preset that is still included.
func (e *entry) isIntactPreset() bool { return e.include != nil && !e.changed }

// A draft is a proposal that is being worked out.
type draft struct {
	entries []*entry // of two that do the same, the earlier is kept
	needs   []need
}

func newDraft(l List, needs []need, hold func(text string) Cause, now time.Time) *draft {
	var lists, own, presets []*entry
	for i := range l.Includes {
		inc := &l.Includes[i]
		e := &entry{text: inc.Name, include: inc, hold: Included}
		if e.grants = liveGrants(inc.Rules, e, now); inc.preset() {
			e.hold, presets = hold(e.text), append(presets, e)
		} else {
			lists = append(lists, e)
		}
	}
	for i := range l.Own {
		r := &l.Own[i]
		e := &entry{text: r.Scope(), rule: r}
		switch {
		case r.Pinned:
			e.hold = Pinned
		case r.Expired(now):
			e.changed = true
		case r.Deny:
			continue
		case isSignIn(r.Pattern):
			e.hold = SignIn
		default:
			e.hold = hold(e.text)
		}
		e.grants, own = liveGrants(l.Own[i:i+1], e, now), append(own, e)
	}
	return &draft{slices.Concat(lists, own, presets), needs}
}

func liveGrants(rules []allowlists.Rule, e *entry, now time.Time) (grants []*grant) {
	for _, r := range rules {
		if !r.Deny && !r.Expired(now) {
			grants = append(grants, &grant{Rule: r, entry: e})
		}
	}
	return grants
}

// converge narrows until nothing more changes, so that a second proposal is
// empty. Each round only takes away, and three are usual.
//
// Narrowing comes first. Otherwise a wildcard would shadow the very entries
// that it is about to be narrowed to.
func (d *draft) converge() index {
	for {
		x := d.assign()
		if !d.narrow() && !d.dropShadowed(x) {
			return x
		}
	}
}

// assign gives each need to the grant that meets it for longest, so that
// nothing ends sooner than it would have.
func (d *draft) assign() index {
	grants := make([]*grant, 0, len(d.entries))
	for _, e := range d.entries {
		for _, g := range e.grants {
			g.needs, grants = g.needs[:0], append(grants, g)
		}
	}
	x := newIndex(grants)
	for i := range d.needs {
		n := &d.needs[i]
		best := x.best(n.pattern, n.private, n.requests)
		if best == nil { // check reports this
			continue
		}
		best.needs = append(best.needs, n)
		for g := range x.covering(n.pattern, n.private, n.requests, nil) {
			if e := g.entry; e != best.entry && n.used && (e.replacedBy == nil || byText(best.Pattern, e.replacedBy.Pattern) < 0) {
				e.replacedBy = best
			}
		}
	}
	return x
}

// narrow cuts each grant down to its needs, and reports whether any changed.
func (d *draft) narrow() (progress bool) {
	for _, e := range d.entries {
		if e.hold != "" {
			continue
		}
		if grants, changed := e.narrowed(); changed {
			e.grants, e.changed, progress = grants, true, true
		}
	}
	return progress
}

// narrowed returns e's grants cut down to their needs, and sets e.whyBroad.
func (e *entry) narrowed() (grants []*grant, changed bool) {
	e.whyBroad = ""
	for _, g := range e.grants {
		patterns, whyBroad := g.narrowest()
		if whyBroad != "" {
			e.whyBroad = whyBroad
		}
		if len(patterns) == 1 && patterns[0] == g.Pattern {
			grants = append(grants, g)
			continue
		}
		changed = true
		for _, p := range patterns {
			narrower := &grant{Rule: g.Rule, entry: e}
			narrower.Pattern = p
			grants = append(grants, narrower)
		}
	}
	return grants, changed
}

// dropShadowed takes out grants that others make pointless, one at a time so
// that of two alike one stays, and reports whether there were any.
func (d *draft) dropShadowed(x index) (progress bool) {
	// What would be new goes first, which keeps the diff small.
	for _, isNew := range []bool{true, false} {
		for _, e := range slices.Backward(d.entries) {
			if e.changed == isNew && !e.frozen() && e.dropShadowed(x) {
				e.changed, progress = true, true
			}
		}
	}
	return progress
}

func (e *entry) dropShadowed(x index) bool {
	before := len(e.grants)
	if e.isIntactPreset() { // a preset is dropped entirely or not at all
		if slices.ContainsFunc(e.grants, func(g *grant) bool { return x.shadowing(&g.Rule, e.owns) == nil }) {
			return false
		}
	}
	e.grants = slices.DeleteFunc(e.grants, func(g *grant) bool {
		g.gone = x.shadowing(&g.Rule, func(other *grant) bool { return other == g }) != nil
		return g.gone
	})
	return len(e.grants) < before
}

func (e *entry) owns(g *grant) bool { return g.entry == e }
