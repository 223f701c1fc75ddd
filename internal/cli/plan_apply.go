package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"sbx/internal/hint"
	"sbx/internal/plan/apply"
	"sbx/internal/plan/store"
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

func applyPlan(c *cli.Context, d *store.Desk, r store.Record) error {
	if c.IsSet("digest") && !c.Bool("yes") {
		return usagef(c, "--digest goes with --yes")
	}
	ctx, stop := untilSignal(c)
	defer stop()
	if c.Bool("yes") {
		// A plan in the wrong state gets Apply's words for that.
		if err := approvePlan(c, d, r); err != nil && (r.State.Open() || !errors.Is(err, store.ErrState)) {
			return err
		}
	}
	progress, erase := planProgress(c, "applying")
	err := d.Apply(ctx, r.ID, progress)
	erase()
	switch {
	case errors.Is(err, store.ErrNotApproved):
		return exitError{exitWaiting, err}
	case err != nil:
		return explainStop(err, d, r, "apply")
	}
	sayf(c, "applied plan %s in %s: %s", r.ID, r.Root, describeTotals(r.Totals))
	sayf(c, "to take it back: sbx plan rollback %s", r.ID)
	return nil
}

// explainStop words the error of work that a signal ended cleanly.
func explainStop(err error, d *store.Desk, r store.Record, command string) error {
	now, getErr := d.Get(r.ID)
	if !errors.Is(err, context.Canceled) || getErr != nil || now.State == store.Applying || now.State == store.RollingBack {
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

func rollBackPlan(c *cli.Context, d *store.Desk, r store.Record) error {
	ctx, stop := untilSignal(c)
	defer stop()
	progress, erase := planProgress(c, "rolling back")
	kept, err := d.Rollback(ctx, r.ID, c.Bool("force"), progress)
	erase()
	if conflict, ok := errors.AsType[*apply.Conflict](err); ok && !conflict.Replaced && !c.Bool("force") {
		notice(c, "%s changed since plan %s was applied, so nothing was rolled back", units.Count(len(conflict.Paths), "path"), r.ID)
		for _, path := range conflict.Paths {
			fmt.Fprintln(c.App.ErrWriter, " ", printable.Line(path))
		}
		notice(c, "hint: `sbx plan rollback --force %s` goes ahead, and keeps the later edits aside", r.ID)
		return exitCode(exitFailed)
	} else if err != nil {
		return explainStop(err, d, r, "rollback")
	}
	sayf(c, "rolled back plan %s in %s", r.ID, r.Root)
	for _, path := range kept {
		sayf(c, "kept a later edit: %s", path)
	}
	return nil
}

func planPruneCommand() *cli.Command {
	return &cli.Command{
		Name:  "prune",
		Usage: "drop the backups of old plans, which then cannot be rolled back",
		Description: "Plans that may yet be applied stay whole, and so do the edits that a forced rollback kept.\n\n" +
			"Example: sbx plan prune --older-than 90d --dry-run",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "older-than", Usage: "prune plans that ended `DURATION` ago, or 0 for all (default: keep-backups in config.toml, or 30d)"},
			&cli.BoolFlag{Name: "dry-run", Usage: "only list them", DisableDefaultText: true},
			&cli.BoolFlag{Name: "force", Usage: "also prune plans whose rollback was asked for and has not finished", DisableDefaultText: true},
			jsonFlag(),
		},
		Action: prunePlans,
	}
}

func prunePlans(c *cli.Context) error {
	if c.Args().Present() {
		return usagef(c, "unexpected argument %q", c.Args().First())
	}
	_, settings, err := loadSettings()
	if err != nil {
		return err
	}
	age := settings.Plan.KeepBackups
	if value := c.String("older-than"); value == "0" {
		age = 0
	} else if c.IsSet("older-than") {
		if age, err = units.ParseDuration(value); err != nil {
			return usagef(c, "--older-than: %w", err)
		}
	}
	d, err := openDesk(c)
	if err != nil {
		return err
	}
	defer closeDesk(c, d)
	var records []store.Record
	done := "pruned"
	if c.Bool("dry-run") {
		done = "would prune"
		records, err = d.Prunable(age, c.Bool("force"))
	} else {
		records, err = d.Prune(c.Context, age, c.Bool("force"))
	}
	spared := 0
	if !c.Bool("force") {
		due, _ := d.Prunable(age, true) // what is wrong with the plans is in err
		for _, r := range due {
			if d.AwaitsRollback(r) {
				notice(c, "the rollback of plan %s has not finished, so its backups stay; run `sbx plan rollback %[1]s`, or give it up with --force", r.ID)
				spared++
			}
		}
	}
	if c.Bool("json") {
		return errors.Join(err, printPlansJSON(c, records))
	}
	for _, r := range records {
		sayf(c, "%s plan %s (%s) in %s", done, r.ID, r.State, r.Root)
	}
	if err == nil && len(records)+spared == 0 {
		notice(c, "no plan is old enough to prune")
	}
	return err
}
