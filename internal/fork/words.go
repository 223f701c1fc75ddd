package fork

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/internal/audit"
	"sbx/internal/text/printable"
)

// CountStatuses gives, for example, "2 done, 1 failed".
func CountStatuses(forks []audit.Fork) string {
	counts := map[audit.ForkStatus]int{}
	for _, f := range forks {
		counts[f.Status]++
	}
	var parts []string
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[status], status))
	}
	return strings.Join(parts, ", ")
}

// Result says in a few words how a batch stands.
func Result(b audit.Batch) string {
	if b.Check == "" || b.Alive {
		return CountStatuses(b.Forks)
	}
	return fmt.Sprintf("%s; %d passed the check", CountStatuses(b.Forks), Totals(b).Passed)
}

// TakeCommand returns the command that brings a fork's work to the user, or "" if there
// is none to recommend.
func TakeCommand(b audit.Batch, f audit.Fork) string {
	switch {
	case f.Files == 0:
	case b.URL != "":
		return printable.Command([]string{"git", "fetch", b.GitDir, f.Branch + ":" + f.Branch})
	case b.Repo == b.GitDir: // a bare one cannot merge
	case f.Status == audit.ForkDone && len(f.Protected) == 0 && (b.Check == "" || Passed(f)):
		return printable.Command([]string{"git", "-C", b.Repo, "merge", f.Branch})
	}
	return ""
}
