package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/plan/store"
	"sbx/internal/snapshot"
	"sbx/internal/snapshot/summary"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
	"sbx/internal/undo"
)

// maxPreviewRows keeps the question on the screen with what it is about.
const maxPreviewRows = 40

func undoCommand() *cli.Command {
	return &cli.Command{
		Name:      "undo",
		Usage:     "take back what a run changed in its project",
		ArgsUsage: "[RUN] [PATH...]",
		Description: "It shows what it will do and asks first. It is applied wholly or not at all, as a plan that\n" +
			"`sbx plan rollback` takes back. It refuses if a path has changed again since the run.\n\n" +
			"Examples:\n  sbx undo\n  sbx undo k3f9 photos/ --yes",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "do not ask", DisableDefaultText: true},
			&cli.BoolFlag{Name: "skip-conflicts", Usage: "leave the paths that have changed again, and take back the rest", DisableDefaultText: true},
			&cli.BoolFlag{Name: "force", Usage: "go over later work too, and say where it is kept", DisableDefaultText: true},
		},
		Action: onSavedRun(undoRun),
	}
}

func undoRun(c *cli.Context, r savedRun) error {
	if c.Bool("force") && c.Bool("skip-conflicts") {
		return usagef(c, "--force and --skip-conflicts do not go together")
	}
	plans, err := openPlans(c, r.paths) // which first ends an undo that was killed
	if err != nil {
		return err
	}
	defer closePlans(c, plans)
	u, err := r.Prepare(c.Context, r.selection, c.Bool("force"))
	if err != nil {
		return err
	}
	if r.Killed {
		notice(c, "run %s was killed, so its changes are told from later ones by their times", r.Run.Run)
	}
	defer noticeHeldPlans(c, plans, r)
	if len(u.Conflicts) > 0 && !c.Bool("skip-conflicts") {
		printExceptions(c, r, fmt.Sprintf("nothing was undone, since there is later work in %s", units.Count(len(u.Conflicts), "path")), u.Conflicts)
		notice(c, "hint: --skip-conflicts takes back the rest; --force takes back these too, and keeps the later work aside")
		return exitCode(exitFailed)
	}
	previewUndo(c, r, u)
	if u.IsEmpty() {
		return explainEmptyUndo(c, r, u)
	}
	if err := confirm(c, "Undo it?"); err != nil {
		return err
	}
	if !c.Bool("yes") {
		if u, err = u.Renew(c.Context); err != nil {
			return err
		}
	}

	ctx, stop := untilSignal(c)
	defer stop()
	progress := term.NewProgress(c.App.ErrWriter)
	result, err := u.Apply(ctx, plans, progress.Counter("undoing"))
	progress.Clear()
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted, and nothing was undone")
	} else if err != nil {
		return err
	}
	sayf(c, "undid run %s in %s", r.Run.Run, r.Project)
	if result.Kept != "" {
		sayf(c, "the later work is kept in %s", result.Kept)
	}
	for _, plan := range result.Plans {
		sayf(c, "to take the undo back: sbx plan rollback %s", plan.ID)
	}
	return nil
}

// noticeHeldPlans names the part of a run's work that no undo concerns.
func noticeHeldPlans(c *cli.Context, plans *store.Store, r savedRun) {
	for _, id := range r.HeldIn {
		if held, _ := plans.Get(store.ID(id)); held.State == store.Applied {
			notice(c, "you accepted the run's changes to protected paths; to take those back too: sbx plan rollback %s", id)
		} else if held.State.Open() {
			notice(c, "the run's changes to protected paths still wait; to drop them: sbx plan reject %s", id)
		}
	}
}

func previewUndo(c *cli.Context, r savedRun, u *undo.Undo) {
	if !u.IsEmpty() {
		sayf(c, "Undoing run %s in %s will:", r.Run.Run, r.Project)
		t, rows := table.New(c.App.Writer), 0
		for _, change := range u.Summary.Changes {
			if summary.ImpliedByEntries(change) {
				continue
			} else if rows++; rows <= maxPreviewRows {
				t.Row("  "+undoVerb(change), summary.Name(r.Project, change))
			}
		}
		for _, repository := range u.Summary.Repositories {
			t.Row("  revert", nameIn(r.Project, repository.Dir)+" ("+strings.Join(repository.Events, "; ")+")")
		}
		if u.Summary.IsEmpty() {
			t.Row("  revert", "the times of files")
		}
		_ = t.Flush()
		if rows > maxPreviewRows {
			sayf(c, "  and %d more, which `sbx diff --stat %s` lists", rows-maxPreviewRows, r.Run.Run)
		}
	}
	printExceptions(c, r, "--force goes over these, and keeps what is there now", u.Forced)
	printExceptions(c, r, "these stay as they are, unless you give --force", append(u.Conflicts, u.Doubts...))
	printExceptions(c, r, "these cannot be taken back", u.Lost)
}

func undoVerb(c snapshot.Change) string {
	switch {
	case c.After == nil:
		return "bring back"
	case c.Before == nil:
		return "delete"
	}
	return "revert"
}

func printExceptions(c *cli.Context, r savedRun, title string, all []undo.Exception) {
	if len(all) == 0 {
		return
	}
	notice(c, "%s:", title)
	t := table.New(c.App.ErrWriter)
	for _, e := range all[:min(len(all), maxPreviewRows)] {
		t.Row("  "+printable.Word(r.Name(e.Path)), e.Why)
	}
	_ = t.Flush()
	if more := len(all) - maxPreviewRows; more > 0 {
		fmt.Fprintf(c.App.ErrWriter, "  and %d more\n", more)
	}
}

func explainEmptyUndo(c *cli.Context, r savedRun, u *undo.Undo) error {
	switch {
	case len(u.Conflicts)+len(u.Doubts) > 0:
		return errors.New("nothing was undone")
	case r.Summary(c.Context, r.selection).IsEmpty():
		noticeUnchanged(c, r)
	default:
		notice(c, "nothing of run %s is left to take back", r.Run.Run)
	}
	return nil
}
