package tighten

import (
	"iter"
	"slices"

	"sbx/allowlists"
)

// A grant is a live allow rule, as far as it has been narrowed.
type grant struct {
	allowlists.Rule
	entry *entry // nil outside a draft
	gone  bool
	needs []*need // those that rely on it
}

// An index finds the grants that cover a pattern, at a cost that does not grow
// with their number.
type index map[indexKey][]*grant // the longest-lived first

type indexKey struct {
	pattern allowlists.Pattern
	private bool // only grants with Private
}

// newIndex prefers the earlier of two grants that are equally good.
func newIndex(grants []*grant) index {
	x := make(index, len(grants))
	for _, g := range grants {
		key := indexKey{pattern: g.Pattern}
		x[key] = append(x[key], g)
		if key.private = g.Private; key.private {
			x[key] = append(x[key], g)
		}
	}
	for _, same := range x {
		slices.SortStableFunc(same, func(a, b *grant) int {
			switch {
			case a.Expires.Equal(b.Expires):
				return 0
			case a.Outlives(&b.Rule):
				return -1
			}
			return 1
		})
	}
	return x
}

// covering yields the longest-lived grant of each pattern that covers p for the
// requests q, narrowest first. It leaves out those that skip is true for.
func (x index) covering(p allowlists.Pattern, private bool, q allowlists.Requests, skip func(*grant) bool) iter.Seq[*grant] {
	return func(yield func(*grant) bool) {
		for wider := range p.Covers() {
			key := indexKey{wider, private}
			same := x[key]
			for len(same) > 0 && same[0].gone { // or many copies of one rule would take quadratic time
				same = same[1:]
				x[key] = same
			}
			i := slices.IndexFunc(same, func(g *grant) bool { return !g.gone && g.Requests.Covers(q) && (skip == nil || !skip(g)) })
			if i >= 0 && !yield(same[i]) {
				return
			}
		}
	}
}

// best returns the grant that covers p for longest, and among those the
// narrowest, or nil.
func (x index) best(p allowlists.Pattern, private bool, q allowlists.Requests) (best *grant) {
	for g := range x.covering(p, private, q, nil) {
		if best == nil || !best.Outlives(&g.Rule) {
			best = g
		}
		if best.Expires.IsZero() {
			break
		}
	}
	return best
}

// shadowing returns a grant that does all that r does, for as long, or nil.
func (x index) shadowing(r *allowlists.Rule, skip func(*grant) bool) *grant {
	for g := range x.covering(r.Pattern, r.Private, r.Requests, skip) {
		if g.Outlives(r) {
			return g
		}
	}
	return nil
}
