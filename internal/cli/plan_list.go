package cli

import (
	"cmp"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/last"
	"sbx/internal/plan/store"
	"sbx/internal/text/table"
)

// descriptionWidth keeps a long description from making the list unreadable.
const descriptionWidth = 60

func planListCommand() *cli.Command {
	return &cli.Command{
		Name:        "list",
		Usage:       "list the plans, oldest first",
		Description: "Example: sbx plan list --json | jq -r 'select(.state == \"pending\").id'",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      withPaths(listPlans),
	}
}

func printPlansJSON(c *cli.Context, records []store.Record) error {
	for _, r := range records {
		if err := printJSON(c.App.Writer, r.JSON()); err != nil {
			return err
		}
	}
	return nil
}

func listPlans(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "unexpected argument %q", c.Args().First())
	}
	plans, err := openPlans(c, paths)
	if err != nil {
		return err
	}
	defer closePlans(c, plans)
	records, err := plans.List()
	switch {
	case err != nil:
		return err
	case c.Bool("json"):
		return printPlansJSON(c, records)
	case len(records) == 0:
		notice(c, "there is no plan yet; `sbx run --stage -- COMMAND` makes one")
		return nil
	}
	t := table.New(c.App.Writer, "ID", "STATE", "MADE", "FROM", "OPERATIONS", "ROOT", "DESCRIPTION")
	for _, r := range records {
		state, description := string(r.State), r.Description
		if r.State == store.Unreadable {
			t.Row(string(r.ID), state, "-", "-", "-", "-", r.Reason)
			continue
		}
		if r.Pruned {
			state += ", pruned"
		}
		description = table.ClipEnd(description, descriptionWidth)
		t.Row(string(r.ID), state, r.Created.Local().Format(time.DateTime), string(r.Origin.Kind), strconv.Itoa(r.Totals.Operations), r.Root, description)
	}
	return t.Flush()
}

func planLogCommand() *cli.Command {
	return &cli.Command{
		Name:        "log",
		Usage:       "print the events of all plans, or of one with the operations that it applied",
		ArgsUsage:   "[ID]",
		Description: "Example: sbx plan log last",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      withPaths(printPlanLog),
	}
}

func printPlanLog(c *cli.Context, paths config.Paths) error {
	if c.NArg() > 1 {
		return usagef(c, "unexpected argument %q", c.Args().Get(1))
	}
	plans, err := openPlans(c, paths)
	if err != nil {
		return err
	}
	defer closePlans(c, plans)
	var r store.Record
	if id := store.ID(c.Args().First()); id != "" {
		if r, err = findPlan(c, plans, id, last.ToRead); err != nil {
			return err
		}
	}
	events, applied, err := plans.History(r.ID)
	switch {
	case err != nil:
		return err
	case c.Bool("json"):
		return printPlanEventsJSON(c, events, applied)
	case len(events) == 0:
		notice(c, "the log has no such events")
		return nil
	}
	t := table.New(c.App.Writer, "TIME", "PLAN", "EVENT", "DETAIL")
	for _, e := range events {
		t.Row(e.Time.Format(time.DateTime), cmp.Or(e.Plan, "-"), string(e.Kind), cmp.Or(e.Detail, "-"))
	}
	if err := t.Flush(); err != nil || len(applied) == 0 {
		return err
	}
	sayf(c, "")
	t = table.New(c.App.Writer, "NUMBER", "OP", "PATH", "TO")
	for _, o := range applied {
		t.Row(strconv.Itoa(o.Number), o.Op, o.Path, cmp.Or(o.To, "-"))
	}
	return t.Flush()
}

func printPlanEventsJSON(c *cli.Context, events []audit.PlanEvent, applied []audit.PlanOperation) error {
	for _, line := range store.HistoryJSON(events, applied) {
		if err := printJSON(c.App.Writer, line); err != nil {
			return err
		}
	}
	return nil
}
