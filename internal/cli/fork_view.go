package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"sbx/internal/audit"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// A forkView shows running forks: as a table in a terminal, and otherwise as a
// line for each change. What is written to it appears above the table.
type forkView struct {
	*term.Progress

	mu    sync.Mutex
	table forkTable
}

func newForkView(w io.Writer) *forkView { return &forkView{Progress: term.NewProgress(w)} }

func (v *forkView) printf(format string, args ...any) {
	fmt.Fprintln(v, "sbx:", printable.Line(fmt.Sprintf(format, args...)))
}

func (v *forkView) begin(b audit.Batch) {
	v.mu.Lock()
	defer v.mu.Unlock()
	b.Forks = slices.Clone(b.Forks)
	v.table = forkTable{b, map[int]string{}}
	v.printf("batch %s: %s from %s; to read along: sbx fork logs -f %[1]s", b.ID, units.Count(len(b.Forks), "fork"), describeBase(b))
	v.Show(v.frame)
}

func (v *forkView) frame(height int) []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.table.lines(v.Width(), height, time.Now())
}

func (v *forkView) change(f audit.Fork, activity string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	i := slices.IndexFunc(v.table.Forks, func(old audit.Fork) bool { return old.Number == f.Number })
	if i < 0 {
		return
	}
	if !v.Live() {
		for _, line := range forkChanges(v.table.Forks[i], f) {
			v.printf("fork %d: %s", f.Number, line)
		}
	}
	f.Denied = slices.Clone(f.Denied)
	v.table.Forks[i] = f
	v.table.activity[f.Number] = cmp.Or(activity, v.table.activity[f.Number])
}

// forkChanges returns a line for each difference between old and f that is worth one.
func forkChanges(old, f audit.Fork) (lines []string) {
	for _, host := range f.Denied[:min(len(f.Denied), maxSummaryRows)] {
		if !slices.Contains(old.Denied, host) {
			lines = append(lines, "denied "+host)
		}
	}
	switch {
	case f.Status == old.Status:
	case f.Status == audit.ForkRunning:
		lines = append(lines, "running; its log is "+f.Log)
	case f.Duration > 0:
		lines = append(lines, fmt.Sprintf("%s after %s", f.Status, forkTime(f.Duration)))
	default:
		lines = append(lines, string(f.Status))
	}
	if f.CheckExit != nil && old.CheckExit == nil {
		lines = append(lines, "check "+checkResult(f))
	}
	if f.PullRequest != old.PullRequest {
		lines = append(lines, "opened "+f.PullRequest)
	}
	return lines
}
