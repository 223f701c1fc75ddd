package cli

import (
	"cmp"
	"errors"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/plan/store"
)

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
		Action: withPaths(prunePlans),
	}
}

func prunePlans(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "unexpected argument %q", c.Args().First())
	}
	settings, err := config.Load(paths.File())
	if err != nil {
		return err
	}
	given, err := olderThan(c)
	if err != nil {
		return err
	}
	age := *cmp.Or(given, &settings.Plan.KeepBackups)
	plans, err := openPlans(c, paths)
	if err != nil {
		return err
	}
	defer closePlans(c, plans)
	var records []store.Record
	done := "pruned"
	if c.Bool("dry-run") {
		done = "would prune"
		records, err = plans.Prunable(age, c.Bool("force"))
	} else {
		records, err = plans.Prune(c.Context, age, c.Bool("force"))
	}
	var kept []store.Record
	if !c.Bool("force") {
		kept, _ = plans.KeptForRollback(age) // what is wrong with the plans is in err
	}
	for _, r := range kept {
		notice(c, "the rollback of plan %s has not finished, so its backups stay; run `sbx plan rollback %[1]s`, or give it up with --force", r.ID)
	}
	if c.Bool("json") {
		return errors.Join(err, printPlansJSON(c, records))
	}
	for _, r := range records {
		sayf(c, "%s plan %s (%s) in %s", done, r.ID, r.State, r.Root)
	}
	if err == nil && len(records)+len(kept) == 0 {
		notice(c, "no plan is old enough to prune")
	}
	return err
}
