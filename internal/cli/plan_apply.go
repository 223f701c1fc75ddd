package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"sbx/internal/hint"
	"sbx/internal/plan/apply"
	"sbx/internal/plan/store"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

func planApplyCommand() *cli.Command {
	return &cli.Command{
		Name:        "apply",
		Usage:       "carry out a plan, wholly or not at all",
		ArgsUsage:   "ID",
		Description: "It exits with 4 if the plan is waiting for approval.\n\nExample: sbx plan apply --yes last",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "approve the plan first", DisableDefaultText: true},
			digestFlag(),
		},
		Action: onPlan(applyPlan),
	}
}

func applyPlan(c *cli.Context, plans *store.Store, r store.Record) error {
	if c.IsSet("digest") && !c.Bool("yes") {
		return usagef(c, "--digest goes with --yes")
	}
	if c.Bool("yes") {
		if err := checkApproval(c, plans, r); err != nil {
			return err
		}
	}
	ctx, stop := untilSignal(c)
	defer stop()
	progress := term.NewProgress(c.App.ErrWriter)
	var err error
	if c.Bool("yes") {
		err = plans.ApproveAndApply(ctx, r, c.String("digest"), progress.Counter("applying"))
	} else {
		err = plans.Apply(ctx, r.ID, progress.Counter("applying"))
	}
	progress.Clear()
	switch {
	case errors.Is(err, store.ErrNotApproved):
		return exitError{exitWaiting, err}
	case err != nil:
		return explainStop(err, plans, r, "apply")
	}
	sayf(c, "applied plan %s in %s: %s", r.ID, r.Root, describeTotals(r.Totals))
	sayf(c, "to take it back: sbx plan rollback %s", r.ID)
	return nil
}

// explainStop returns a plain error for work that a signal ended cleanly.
func explainStop(err error, plans *store.Store, r store.Record, command string) error {
	now, getErr := plans.Get(r.ID)
	if !errors.Is(err, context.Canceled) || getErr != nil || now.State.Busy() {
		return err
	}
	return hint.With(errors.New("interrupted, and nothing was changed"), fmt.Sprintf("`sbx plan %s %s` starts again", command, r.ID))
}

func planRollbackCommand() *cli.Command {
	return &cli.Command{
		Name:        "rollback",
		Usage:       "take an applied plan back",
		ArgsUsage:   "ID",
		Description: "It refuses if a file has been edited since.\n\nExample: sbx plan rollback last",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "force", Usage: "move later edits aside, and say where they are kept", DisableDefaultText: true},
		},
		Action: onPlan(rollBackPlan),
	}
}

func rollBackPlan(c *cli.Context, plans *store.Store, r store.Record) error {
	ctx, stop := untilSignal(c)
	defer stop()
	progress := term.NewProgress(c.App.ErrWriter)
	kept, err := plans.Rollback(ctx, r.ID, c.Bool("force"), progress.Counter("rolling back"))
	progress.Clear()
	if conflict, ok := errors.AsType[*apply.Conflict](err); ok && !conflict.Replaced && !c.Bool("force") {
		notice(c, "%s changed since plan %s was applied, so nothing was rolled back", units.Count(len(conflict.Paths), "path"), r.ID)
		for _, path := range conflict.Paths {
			fmt.Fprintln(c.App.ErrWriter, " ", printable.Line(path))
		}
		notice(c, "hint: `sbx plan rollback --force %s` goes ahead, and keeps the later edits aside", r.ID)
		return exitCode(exitFailed)
	} else if err != nil {
		return explainStop(err, plans, r, "rollback")
	}
	sayf(c, "rolled back plan %s in %s", r.ID, r.Root)
	for _, path := range kept {
		sayf(c, "kept a later edit: %s", path)
	}
	return nil
}
