package report

import (
	"slices"

	"sbx/internal/audit"
)

// sumStrays makes one Stray for each secret and target, the latest first.
func sumStrays(seen []audit.Stray) []Stray {
	strays := []Stray{}
	places := map[audit.Stray]int{}
	for _, s := range slices.Backward(seen) {
		key := audit.Stray{Secret: s.Secret, Target: s.Target}
		i, known := places[key]
		if !known {
			i, places[key] = len(strays), len(strays)
			strays = append(strays, Stray{Secret: s.Secret, Host: s.Target.Host(), Port: s.Target.Port()})
		}
		strays[i].add(s.Count, s.First, s.Last)
		if !slices.Contains(strays[i].Runs, s.Run) {
			strays[i].Runs = append(strays[i].Runs, s.Run)
		}
	}
	return strays
}
