package cli

import (
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/internal/audit"
	"sbx/internal/text/printable"
)

func TestForkTableFitsAnyScreen(t *testing.T) {
	table := forkTable{activity: map[int]string{}}
	for n := 1; n <= 100; n++ {
		table.Forks = append(table.Forks, audit.Fork{Number: n, Status: audit.ForkDone, Agent: "claude"})
		table.activity[n] = "\x1b[2J\r\n7\tdone\u202e" + strings.Repeat("界", 200)
	}
	table.Forks[86].Status = audit.ForkRunning
	for _, width := range []int{1, 20, 79, 200} {
		for _, height := range []int{0, 2, 3, 23, 200} {
			lines := table.lines(width, height, time.Now())
			if len(lines) > max(1, height) {
				t.Errorf("%dx%d: %d lines", width, height, len(lines))
			}
			for _, line := range lines {
				if printable.Line(line) != line {
					t.Errorf("%dx%d: %q is not printable", width, height, line)
				}
			}
			running := func(line string) bool { return strings.HasPrefix(line, "87    running") }
			if width >= 20 && height >= 3 && !slices.ContainsFunc(lines, running) {
				t.Errorf("%dx%d: the running fork is not in %q", width, height, lines)
			}
		}
	}
}

func TestForkFlagsMayFollowTheRepository(t *testing.T) {
	for line, want := range map[string]string{
		"fork . -p a --prompt b -f 2": "fork --prompt a --prompt b --forks 2 -- .",
		"fork -f 2 . -- ls -f -- x":   "fork --forks 2 -- . -- ls -f -- x",
		"fork -p list ./list":         "fork --prompt list -- ./list",
		"fork -- ls":                  "fork -- -- ls",
		"fork show last --json":       "fork show --json -- last",
	} {
		if got := strings.Join(flagsFirst(commands(), strings.Fields("sbx "+line))[1:], " "); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
