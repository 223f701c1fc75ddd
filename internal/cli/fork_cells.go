package cli

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"sbx/internal/audit"
	"sbx/internal/fork"
	"sbx/internal/job"
	"sbx/internal/text/units"
)

func describeBase(b audit.Batch) string {
	commit := b.Base[:min(len(b.Base), 8)]
	if b.BaseBranch == "" {
		return commit
	}
	return b.BaseBranch + " at " + commit
}

func hasAgent(b audit.Batch) bool {
	return slices.ContainsFunc(b.Forks, func(f audit.Fork) bool { return f.Agent != "" })
}

func ifStarted(cell func(audit.Fork) string) func(audit.Fork) string {
	return func(f audit.Fork) string {
		if f.Started.IsZero() {
			return ""
		}
		return cell(f)
	}
}

func wasDenied(f audit.Fork) bool { return len(f.Denied) > 0 }

func deniedCount(f audit.Fork) string { return unlessZero(len(f.DeniedHosts())) }

func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func checkResult(f audit.Fork) string {
	switch {
	case f.CheckExit == nil:
		return ""
	case fork.Passed(f):
		return "passed"
	case *f.CheckExit == job.ExitTimeout:
		return "timed out"
	}
	return fmt.Sprintf("failed (%d)", *f.CheckExit)
}

func diffSize(f audit.Fork) string {
	switch {
	case f.Tip == "":
		return ""
	case f.Files == 0 && f.Commits > 0: // on a side branch, or in a stash
		return "work only in its " + units.Count(f.Commits, "commit")
	case f.Files == 0 && f.Kept != "":
		return "work only in its checkout"
	case f.Files == 0:
		return "no change"
	}
	return fmt.Sprintf("%s +%d -%d", units.Count(f.Files, "file"), f.Added, f.Removed)
}

func forkTokens(n int64) string {
	switch {
	case n < 10_000:
		return strconv.FormatInt(n, 10)
	case n < 999_950:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	}
	return fmt.Sprintf("%.2fM", float64(n)/1e6)
}

// describeCost keeps four places below a dollar, where two would hide the difference.
func describeCost(usd *float64) string {
	switch {
	case usd == nil:
		return "unknown"
	case 0 < *usd && *usd < 0.0001:
		return "<$0.0001"
	case *usd < 1:
		return fmt.Sprintf("$%.4f", *usd)
	}
	return fmt.Sprintf("$%.2f", *usd)
}

func forkTime(d time.Duration) string {
	switch {
	case d <= 0:
		return ""
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return units.Duration(d.Round(time.Second))
}
