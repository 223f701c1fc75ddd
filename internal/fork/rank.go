package fork

import (
	"cmp"
	"math"
	"slices"

	"sbx/internal/audit"
)

// rank numbers the forks that were checked, from the best down.
func rank(forks []audit.Fork) {
	var checked []*audit.Fork
	for i := range forks {
		if forks[i].CheckExit != nil {
			checked = append(checked, &forks[i])
		}
	}
	slices.SortStableFunc(checked, func(a, b *audit.Fork) int {
		return cmp.Or(
			prefer(Passed(*a), Passed(*b)),
			prefer(a.Files > 0, b.Files > 0), // doing nothing must not win as the smallest change
			prefer(a.Status == audit.ForkDone, b.Status == audit.ForkDone),
			cmp.Compare(a.Added+a.Removed, b.Added+b.Removed),
			cmp.Compare(costOrWorst(a), costOrWorst(b)),
		)
	})
	for i, f := range checked {
		f.Rank = i + 1
	}
}

// BestFirst returns b's forks by rank, and then those that have none.
func BestFirst(b audit.Batch) []audit.Fork {
	return slices.SortedStableFunc(slices.Values(b.Forks), func(x, y audit.Fork) int {
		return cmp.Compare(cmp.Or(x.Rank, math.MaxInt), cmp.Or(y.Rank, math.MaxInt))
	})
}

// prefer sorts true before false.
func prefer(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func costOrWorst(f *audit.Fork) float64 {
	if f.Cost == nil {
		return math.Inf(1)
	}
	return *f.Cost
}
