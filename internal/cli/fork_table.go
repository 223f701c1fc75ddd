package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/internal/audit"
	"sbx/internal/fork"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// A forkTable is a batch as it runs.
type forkTable struct {
	audit.Batch
	activity map[int]string // by fork; an agent wrote it
}

// lines returns the table for a screen of that size, but does not cut long lines.
// It has at least the last line, which counts every fork.
func (t forkTable) lines(width, height int, now time.Time) []string {
	var lines []string
	forks := forksToShow(t.Forks, height-2)
	if len(forks) > 0 {
		lines = t.rows(forks, width, now)
	}
	last := fork.CountStatuses(t.Forks)
	if hidden := len(t.Forks) - len(forks); hidden > 0 {
		last += fmt.Sprintf(" (%d not shown)", hidden)
	}
	if spent := fork.Totals(t.Batch).Cost; spent > 0 {
		last += "; " + describeCost(&spent) + " so far"
	}
	lines = append(lines, last+"; Ctrl-C stops them and keeps their work")
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return lines
}

func (t forkTable) rows(forks []audit.Fork, width int, now time.Time) []string {
	// On a narrow screen turns, tokens and cost are left out, so that the activity fits.
	const minWidthForUsage = 70
	usage := hasAgent(t.Batch) && width >= minWidthForUsage
	columns := shownColumns([]forkColumn{
		{"FORK", true, func(f audit.Fork) string { return strconv.Itoa(f.Number) }},
		{"STATUS", true, func(f audit.Fork) string { return fmt.Sprintf("%-7s", f.Status) }},
		{"TIME  ", true, func(f audit.Fork) string {
			if f.Status == audit.ForkRunning && !f.Started.IsZero() {
				return units.Duration(max(time.Second, now.Sub(f.Started).Truncate(time.Second)))
			}
			return forkTime(f.Duration)
		}},
		{"TURNS", usage, ifStarted(func(f audit.Fork) string { return strconv.Itoa(f.Turns) })},
		{"TOKENS", usage, ifStarted(func(f audit.Fork) string { return forkTokens(f.Tokens()) })},
		{"COST", usage && slices.ContainsFunc(t.Forks, func(f audit.Fork) bool { return f.Cost != nil }), func(f audit.Fork) string {
			if f.Cost == nil {
				return "-"
			}
			return describeCost(f.Cost)
		}},
		{"DENIED", slices.ContainsFunc(t.Forks, wasDenied), deniedCount},
		{"DOING", true, func(f audit.Fork) string {
			text := t.activity[f.Number]
			if f.Status.Ended() {
				text = cmp.Or(f.Error, diffSize(f))
			}
			return printable.Line(strings.Join(strings.Fields(text), " "))
		}},
	})
	var text strings.Builder
	_ = printForkRows(&text, columns, forks)
	return strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
}

// forksToShow returns at most n forks, in order: those that run, then those that
// went wrong, then those that wait.
func forksToShow(forks []audit.Fork, n int) []audit.Fork {
	urgency := func(f audit.Fork) int {
		switch f.Status {
		case audit.ForkRunning:
			return 0
		case audit.ForkWaiting:
			return 2
		case audit.ForkDone, audit.ForkSkipped:
			return 3
		default:
			return 1
		}
	}
	forks = slices.SortedStableFunc(slices.Values(forks), func(a, b audit.Fork) int { return urgency(a) - urgency(b) })
	forks = forks[:max(0, min(n, len(forks)))]
	slices.SortFunc(forks, func(a, b audit.Fork) int { return a.Number - b.Number })
	return forks
}
