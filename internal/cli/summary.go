package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/job"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
	"sbx/launcher"
)

// maxSummaryRows keeps a summary short, whatever the command did.
const maxSummaryRows = 20

// printSummary says on stderr what there is to say about a run.
func printSummary(c *cli.Context, profile config.Profile, r job.Result) {
	if r.Exit.TimedOut {
		notice(c, "the command was stopped by --timeout after %s", units.Duration(profile.Timeout))
	}
	if slices.Contains(r.Exit.Reached, launcher.LimitMemory) {
		notice(c, "the command was killed for using more memory than the limit, --memory %s", units.Bytes(profile.Memory))
	}
	if slices.Contains(r.Exit.Reached, launcher.LimitProcesses) {
		notice(c, "the command reached the limit on processes, --pids %d", profile.Processes)
	}
	if r.Outcome == audit.OutcomeUsageLimit && profile.Retry == 0 {
		notice(c, "the agent met a usage limit; with --retry DURATION, sbx waits for the reset and continues")
	}
	if r.UnnamedAgent != "" {
		notice(c, "the command starts %s, which gets its login and settings only with --agent %[1]s", r.UnnamedAgent)
	}
	for _, u := range r.Unreached[:min(len(r.Unreached), maxSummaryRows)] {
		notice(c, "every connection to %s failed: %s", u.HostPort(), u.Cause)
	}
	if len(r.Denied) > 0 {
		notice(c, "%s denied in run %s (%s allowed)", units.Count(r.DeniedHosts(), "host"), r.ID, units.Count(r.Allowed, "request"))
		t := table.New(c.App.ErrWriter)
		for _, d := range r.Denied[:min(len(r.Denied), maxSummaryRows)] {
			t.Row("  "+d.Target.String(), units.Count(d.Count, "time"), remedy(d))
		}
		_ = t.Flush()
	}
	if len(r.Denied) > maxSummaryRows || r.Unlisted > 0 {
		fmt.Fprintf(c.App.ErrWriter, "  and more: sbx log --denied --run %s\n", r.ID)
	}
	if profile.Mode == config.Learn && r.Allowed > 0 {
		notice(c, "for a list that covers this run: %s", printable.Command(r.List.With("sbx", "learn", "--run", string(r.ID))))
	}
	if len(r.Changes) > 0 {
		notice(c, "%s changed during run %s; the host can run code from there, so look first",
			units.Count(len(r.Changes), "protected path"), r.ID)
		t := table.New(c.App.ErrWriter)
		for _, change := range r.Changes[:min(len(r.Changes), maxSummaryRows)] {
			what := string(change.Kind)
			if change.MovedTo != "" {
				what = "set aside as " + change.MovedTo
			}
			t.Row("  "+change.Path, what)
		}
		_ = t.Flush()
	}
	if len(r.Changes) > maxSummaryRows {
		fmt.Fprintln(c.App.ErrWriter, "  and more: sbx runs --json")
	}
	for _, file := range r.Blocked {
		notice(c, "the command tried to change git's config, which is read-only inside; to allow that, give --write %s", printable.Word(shortPath(file)))
	}
	printOutcome(c, string(r.ID), r.InPlace)
}

// remedy is a line that can be pasted: what is not the command is a comment.
func remedy(d job.Denial) string {
	advice := d.Advice
	if advice.Preset != "" && advice.Command != "" {
		preset := strings.Replace(advice.Command, " "+printable.Word(d.Target.Pattern().String()), " @"+advice.Preset, 1)
		advice.Note = strings.TrimPrefix(advice.Note+"; or the whole preset: "+preset, "; ")
	}
	return job.Suggestion(advice)
}
