package cli

import (
	"github.com/urfave/cli/v2"

	"sbx/internal/last"
	"sbx/internal/plan/show"
	"sbx/internal/plan/store"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

func planShowCommand() *cli.Command {
	return &cli.Command{
		Name:        "show",
		Usage:       "say what a plan deletes, overwrites, moves and creates",
		ArgsUsage:   "ID",
		Description: "It changes nothing, and exits with 1 if the plan has problems.\n\nExample: sbx plan show last",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "full", Usage: "do not shorten long diffs", DisableDefaultText: true},
			jsonFlag(),
		},
		Action: planAction(last.ToRead, showPlan),
	}
}

func showPlan(c *cli.Context, plans *store.Store, r store.Record) error {
	review, err := plans.Review(r.ID)
	if err != nil {
		return err
	}
	shown, err := review.Show(c.Bool("full"))
	if err != nil {
		return err
	}
	if c.Bool("json") {
		err = printJSON(c.App.Writer, shown)
	} else {
		err = printPlanSummary(c, review, shown.Summary)
	}
	if err == nil {
		_ = plans.NoteShown(r.ID) // a full disk must not keep a plan from being read
	}
	if err == nil && len(shown.Problems) > 0 {
		return exitCode(exitFailed)
	}
	return err
}

func printPlanSummary(c *cli.Context, r store.Review, summary show.Summary) error {
	sayf(c, "Plan    %s (%s)", r.ID, r.State)
	sayf(c, "Folder  %s", printable.Word(r.Root))
	sayf(c, "Digest  %s", r.Digest)
	if summary.Description != "" {
		sayf(c, "Its author says: %s", summary.Description)
	}
	if r.Reason != "" {
		sayf(c, "Reason for its state: %s", r.Reason)
	}
	if !r.State.Open() {
		sayf(c, "This is what the plan asked for; it is not compared with the files as they are now.")
	}
	if err := summary.WriteText(c.App.Writer); err != nil {
		return err
	}
	if len(r.LeftOut) > 0 {
		sayf(c, "The command also made these changes, which the plan does NOT hold:")
		for _, line := range r.LeftOut {
			sayf(c, "  %s", line)
		}
	}
	if r.LeftOutDir != "" {
		sayf(c, "The files that were left out are kept in %s", printable.Word(r.LeftOutDir))
	}
	if len(r.Kept) > 0 {
		sayf(c, "Later edits that were in the way are kept here:")
		for _, path := range r.Kept {
			sayf(c, "  %s", path)
		}
	}
	if summary.Shortened {
		sayf(c, "Some text is left out. To read it: sbx plan show --full %s", r.ID)
	}
	switch problems := r.Report.Problems; {
	case len(problems) > 0:
		sayf(c, "It cannot be applied, because of %s:", units.Count(len(problems), "problem"))
		printProblems(c.App.Writer, problems)
		sayf(c, "To refuse it: sbx plan reject %s", r.ID)
	case r.State.Open():
		sayf(c, "Nothing has been changed yet.")
		sayf(c, "To carry it out: sbx plan apply --yes %s", r.ID)
		sayf(c, "To refuse it:    sbx plan reject %s", r.ID)
	case r.State == store.Applied && !r.Pruned:
		sayf(c, "To take it back: sbx plan rollback %s", r.ID)
	}
	return nil
}
