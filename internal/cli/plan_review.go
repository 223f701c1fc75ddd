package cli

import (
	"github.com/urfave/cli/v2"

	"sbx/internal/last"
	"sbx/internal/plan/store"
	"sbx/internal/text/units"
)

func planValidateCommand() *cli.Command {
	return &cli.Command{
		Name:        "validate",
		Usage:       "make a dry run of a plan, and list all its problems",
		ArgsUsage:   "ID",
		Description: "It exits with 1 unless the plan could be applied now.\n\nExample: sbx plan validate last",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      planAction(last.ToRead, validatePlan),
	}
}

func validatePlan(c *cli.Context, plans *store.Store, r store.Record) error {
	review, err := plans.Validate(r.ID)
	if err != nil {
		return err
	}
	verdict, err := review.Verdict()
	if err != nil {
		return err
	}
	problems := review.Report.Problems
	switch {
	case c.Bool("json"):
		err = printJSON(c.App.Writer, verdict)
	case len(problems) == 0:
		sayf(c, "plan %s is valid in %s: %s", r.ID, r.Root, describeTotals(review.Report.Totals))
		sayf(c, "digest %s", r.Digest)
	default:
		sayf(c, "plan %s has %s in %s", r.ID, units.Count(len(problems), "problem"), r.Root)
		printProblems(c.App.Writer, problems)
	}
	if err == nil && len(problems) > 0 {
		return exitCode(exitFailed)
	}
	return err
}

func digestFlag() cli.Flag {
	return &cli.StringFlag{Name: "digest", Usage: "approve only a plan whose content has this `SHA256`"}
}

func planApproveCommand() *cli.Command {
	return &cli.Command{
		Name:        "approve",
		Usage:       "let a plan be applied, by you or by the worker",
		ArgsUsage:   "ID",
		Description: "Approval holds for the plan's present content only.\n\nExample: sbx plan approve m4x7qk",
		Flags:       []cli.Flag{digestFlag()},
		Action: onPlan(func(c *cli.Context, plans *store.Store, r store.Record) error {
			if err := checkApproval(c, plans, r); err != nil {
				return err
			}
			if err := plans.Approve(r.ID, c.String("digest")); err != nil {
				return err
			}
			sayf(c, "approved plan %s in %s: %s", r.ID, r.Root, describeTotals(r.Totals))
			return nil
		}),
	}
}

// checkApproval fails unless the command line says for certain which plan is approved.
func checkApproval(c *cli.Context, plans *store.Store, r store.Record) error {
	if c.IsSet("digest") && c.String("digest") == "" { // such as an unset variable
		return usagef(c, "the value of --digest is empty")
	}
	if store.ID(c.Args().First()) == store.Last && !c.IsSet("digest") {
		return plans.ConfirmLast(r)
	}
	return nil
}

func planRejectCommand() *cli.Command {
	return &cli.Command{
		Name:        "reject",
		Usage:       "make sure that a plan is never applied",
		ArgsUsage:   "ID",
		Description: "Example: sbx plan reject last --reason \"it deletes the originals\"",
		Flags:       []cli.Flag{&cli.StringFlag{Name: "reason", Usage: "keep `TEXT` as the reason"}},
		Action: onPlan(func(c *cli.Context, plans *store.Store, r store.Record) error {
			if err := plans.Reject(r.ID, c.String("reason")); err != nil {
				return err
			}
			sayf(c, "rejected plan %s", r.ID)
			return nil
		}),
	}
}
