package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/plan"
	"sbx/internal/plan/store"
	"sbx/internal/text/units"
)

func planSubmitCommand() *cli.Command {
	return &cli.Command{
		Name:      "submit",
		Usage:     "hand in a plan, and print its ID",
		ArgsUsage: "FILE|-",
		Description: "The plan's root must be in the working directory, or among the roots in config.toml.\n\n" +
			"Example: id=$(sbx plan submit tidy.json)",
		Action: withPaths(submitPlan),
	}
}

func submitPlan(c *cli.Context, paths config.Paths) (err error) {
	defer func() {
		if err != nil {
			reportError(c.App.ErrWriter, notePlanAttempt(paths, ""))
		}
	}()
	if c.NArg() != 1 {
		return usagef(c, "name one file, or - for standard input")
	}
	from := c.App.Reader
	if name := c.Args().First(); name != "-" {
		f, err := os.Open(name)
		if err != nil {
			return fmt.Errorf("cannot read the plan: %w", err)
		}
		defer f.Close()
		from = f
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	plans, err := openPlans(c, paths)
	if err != nil {
		return err
	}
	defer closePlans(c, plans)
	r, err := plans.Submit(from, store.Origin{Kind: store.Host, Root: dir})
	if problems, ok := errors.AsType[plan.Problems](err); ok {
		notice(c, "the plan is refused, with %s", units.Count(len(problems), "problem"))
		printProblems(c.App.ErrWriter, problems)
		return exitCode(exitFailed)
	} else if err != nil {
		return err
	}
	if r.Problems > 0 {
		notice(c, "the plan has %s; see `sbx plan validate %s`", units.Count(r.Problems, "problem"), r.ID)
	}
	_, err = fmt.Fprintln(c.App.Writer, r.ID)
	return err
}
