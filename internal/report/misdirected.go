package report

import (
	"slices"

	"sbx/internal/agent"
	"sbx/internal/audit"
)

// sumMisdirected makes one Misdirected for each secret and target, the latest first.
func sumMisdirected(seen []audit.Misdirection) []Misdirected {
	misdirected := []Misdirected{}
	places := map[audit.Misdirection]int{}
	for _, s := range slices.Backward(seen) {
		if agent.SendsItself(s.Secret, s.Target.Host()) {
			continue
		}
		key := audit.Misdirection{Secret: s.Secret, Target: s.Target}
		i, known := places[key]
		if !known {
			i, places[key] = len(misdirected), len(misdirected)
			misdirected = append(misdirected, Misdirected{Secret: s.Secret, Host: s.Target.Host(), Port: s.Target.Port()})
		}
		misdirected[i].add(s.Count, s.First, s.Last)
		if !slices.Contains(misdirected[i].Runs, s.Run) {
			misdirected[i].Runs = append(misdirected[i].Runs, s.Run)
		}
	}
	return misdirected
}
