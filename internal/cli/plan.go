package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/last"
	"sbx/internal/plan"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// exitWaiting is the exit code of a command that waits at a gate.
const exitWaiting = 4

func planCommand() *cli.Command {
	return &cli.Command{
		Name:  "plan",
		Usage: "review, apply and roll back changes to files",
		Description: "`sbx run --stage` turns what a command changes into a plan, and leaves the files alone.\n" +
			"Wherever an ID is taken, so is `last`: the last of the project that you are in.\n\nExample: sbx plan show last",
		Subcommands: []*cli.Command{
			planSubmitCommand(),
			planListCommand(),
			planShowCommand(),
			planValidateCommand(),
			planApproveCommand(),
			planRejectCommand(),
			planApplyCommand(),
			planSkipConflictsCommand(),
			planExportCommand(),
			planRollbackCommand(),
			planLogCommand(),
			planPruneCommand(),
			planWorkerCommand(),
		},
	}
}

// openPlans opens the store, and says what that recovered.
func openPlans(c *cli.Context, paths config.Paths) (*store.Store, error) {
	settings, err := config.Load(paths.File())
	if err != nil {
		return nil, err
	}
	plans, err := store.Open(paths, settings, sandbox.DescribeProject)
	if err == nil {
		printNotices(c, plans)
	}
	return plans, err
}

func closePlans(c *cli.Context, plans *store.Store) {
	printNotices(c, plans)
	if err := plans.Close(); err != nil {
		notice(c, "%v", err)
	}
}

func printNotices(c *cli.Context, plans *store.Store) {
	for _, text := range plans.Notices() {
		notice(c, "%s", text)
	}
}

func planID(c *cli.Context) (store.ID, error) {
	if c.NArg() != 1 {
		return "", usagef(c, "name one plan, by its ID or as `last`")
	}
	return store.ID(c.Args().First()), nil
}

// onPlan makes an action on the plan that the argument names. It settles once
// which plan `last` is.
func onPlan(act func(*cli.Context, *store.Store, store.Record) error) cli.ActionFunc {
	return planAction(last.ToChange, act)
}

func planAction(to last.Intent, act func(*cli.Context, *store.Store, store.Record) error) cli.ActionFunc {
	return withPaths(func(c *cli.Context, paths config.Paths) error {
		id, err := planID(c)
		if err != nil {
			return err
		}
		plans, err := openPlans(c, paths)
		if err != nil {
			return err
		}
		defer closePlans(c, plans)
		r, err := findPlan(c, plans, id, to)
		if err != nil {
			return err
		}
		err = act(c, plans, r)
		if problems, ok := errors.AsType[plan.Problems](err); ok {
			notice(c, "plan %s has %s, and nothing was changed", r.ID, units.Count(len(problems), "problem"))
			printProblems(c.App.ErrWriter, problems)
			return exitCode(exitFailed)
		}
		return err
	})
}

// untilSignal returns a context that the usual signals end.
func untilSignal(c *cli.Context) (context.Context, context.CancelFunc) {
	ctx, stop := term.CancelOnSignal(c.Context, term.StopSignals()...)
	return ctx, func() { stop() }
}

func printProblems(w io.Writer, problems plan.Problems) {
	for _, p := range problems {
		fmt.Fprintf(w, "  %s\n", printable.Line(p.String()))
		if p.Hint != "" {
			fmt.Fprintf(w, "    hint: %s\n", printable.Line(p.Hint))
		}
	}
}

func describeTotals(t plan.Totals) string {
	return fmt.Sprintf("%s, %s deleted or overwritten, %s written", units.Count(t.Operations, "operation"), units.Count(t.Deletions, "file"), units.Bytes(t.Bytes))
}

// sayf prints one line on stdout.
func sayf(c *cli.Context, format string, args ...any) {
	fmt.Fprintln(c.App.Writer, printable.Line(fmt.Sprintf(format, args...)))
}
