package cli

import (
	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/last"
	"sbx/internal/plan"
	"sbx/internal/plan/stage"
	"sbx/internal/plan/store"
	"sbx/internal/text/printable"
)

func planSkipConflictsCommand() *cli.Command {
	return &cli.Command{
		Name:      "skip-conflicts",
		Usage:     "make a new plan of what later edits do not stand in the way of",
		ArgsUsage: "ID",
		Description: "It prints the new plan's ID, and changes no file. The changes in one .git are kept or skipped together.\n\n" +
			"Example: sbx plan skip-conflicts last",
		Action: onPlan(func(c *cli.Context, plans *store.Store, r store.Record) error {
			rest, skipped, err := plans.SkipConflicts(r.ID)
			if err != nil {
				return err
			}
			var leftOut []stage.LeftOut
			for _, name := range plan.Names(skipped) {
				leftOut = append(leftOut, stage.LeftOut{Path: name, Why: "it stays in plan " + string(r.ID)})
			}
			printLeftOut(c, leftOut, "")
			sayf(c, "%s", rest.ID)
			announcePlan(c, rest)
			return nil
		}),
	}
}

func planExportCommand() *cli.Command {
	return &cli.Command{
		Name:      "export",
		Usage:     "put the files that a staged run wrote in a new folder",
		ArgsUsage: "ID DIR",
		Description: "It works for a plan that cannot be applied too. `git fetch DIR BRANCH` then gets the staged commits.\n\n" +
			"Example: sbx plan export last ../staged",
		Action: withPaths(exportPlan),
	}
}

func exportPlan(c *cli.Context, paths config.Paths) error {
	if c.NArg() != 2 {
		return usagef(c, "name a plan and a new folder")
	}
	plans, err := openPlans(c, paths)
	if err != nil {
		return err
	}
	defer closePlans(c, plans)
	r, err := findPlan(c, plans, store.ID(c.Args().First()), last.ToChange)
	if err != nil {
		return err
	}
	dir := c.Args().Get(1)
	if err := plans.Export(r.ID, dir); err != nil {
		return err
	}
	sayf(c, "the files that plan %s writes are in %s", r.ID, printable.Word(dir))
	if r.LeftOutDir != "" {
		sayf(c, "those that it leaves out are in %s", printable.Word(r.LeftOutDir))
	}
	return nil
}
