package fork

import (
	"slices"
	"time"

	"sbx/internal/audit"
)

// Passed reports whether f's check ran and exited with 0.
func Passed(f audit.Fork) bool { return f.CheckExit != nil && *f.CheckExit == 0 }

// Succeeded reports whether every fork is done and, if there is a check, one passed it.
func Succeeded(b audit.Batch) bool {
	failed := func(f audit.Fork) bool { return f.Status != audit.ForkDone || f.Error != "" }
	return !slices.ContainsFunc(b.Forks, failed) && (b.Check == "" || slices.ContainsFunc(b.Forks, Passed))
}

// A Total sums up the forks of a batch.
type Total struct {
	Forks, Done, Passed                    int // Passed counts those whose check exited with 0
	Turns                                  int
	Commits, Files, Added, Removed         int
	InputTokens, OutputTokens, CacheTokens int64

	Cost         float64 // in US dollars: the sum of the costs that are known
	KnownCosts   int
	UnknownCosts int // agents that ran and gave no cost; commands and forks that never began have none

	Duration time.Duration // from the first start to the last end
	Denied   int           // distinct hosts
}

// Tokens counts those of every kind.
func (t Total) Tokens() int64 { return t.InputTokens + t.OutputTokens + t.CacheTokens }

// Totals sums up b.
func Totals(b audit.Batch) Total {
	t := Total{Forks: len(b.Forks)}
	denied := map[string]bool{}
	var first, last time.Time
	for _, f := range b.Forks {
		if f.Status == audit.ForkDone {
			t.Done++
		}
		if Passed(f) {
			t.Passed++
		}
		t.Turns += f.Turns
		t.Commits += f.Commits
		t.Files += f.Files
		t.Added += f.Added
		t.Removed += f.Removed
		t.InputTokens += f.InputTokens
		t.OutputTokens += f.OutputTokens
		t.CacheTokens += f.CacheTokens
		switch {
		case f.Cost != nil:
			t.Cost += *f.Cost
			t.KnownCosts++
		case f.Agent != "" && f.Run != "":
			t.UnknownCosts++
		}
		for _, host := range f.DeniedHosts() {
			denied[host] = true
		}
		if f.Started.IsZero() {
			continue
		}
		if first.IsZero() || f.Started.Before(first) {
			first = f.Started
		}
		if end := f.Started.Add(f.Duration); end.After(last) {
			last = end
		}
	}
	t.Duration, t.Denied = last.Sub(first), len(denied)
	return t
}
