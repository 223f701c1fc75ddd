package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/agent/headless"
	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/last"
	"sbx/internal/text/table"
)

func flowListCommand() *cli.Command {
	return &cli.Command{
		Name:        "list",
		Usage:       "list past and present flows, oldest first",
		Description: `Example: sbx flow list --json | jq -r 'select(.state == "waiting").id'`,
		Flags:       []cli.Flag{jsonFlag()},
		Action:      withPaths(listFlows),
	}
}

func listFlows(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "unexpected argument %q; `sbx flow show ID` shows one flow", c.Args().First())
	}
	records, err := flow.List(paths)
	slices.Reverse(records)
	switch {
	case len(records) == 0:
		if err == nil {
			notice(c, "there are no flows; `sbx flow run` starts one")
		}
		return err
	case c.Bool("json"):
		for _, r := range records {
			if err := printJSON(c.App.Writer, r.JSON()); err != nil {
				return err
			}
		}
		return err
	}
	t := table.New(c.App.Writer, "ID", "START", "FLOW", "STATE", "STAGE", "COST", "OVER", "GOAL")
	for _, r := range records {
		t.Row(string(r.ID), r.Created.Local().Format(time.DateTime), r.Flow, flowState(r), cmp.Or(r.Stage, "-"), flowCost(r.TotalCost()), r.Target, table.OneLine(r.Goal, 50))
	}
	return errors.Join(err, t.Flush())
}

func flowShowCommand() *cli.Command {
	return &cli.Command{
		Name:        "show",
		Usage:       "show a flow's stages, and what waits at its gate",
		ArgsUsage:   "[ID]",
		Description: "Without an ID it shows the last flow.\n\nExample: sbx flow show last | less",
		Flags:       []cli.Flag{jsonFlag()},
		Action: onFlow(flow.Last, last.ToRead, func(c *cli.Context, _ config.Paths, r flow.Record) error {
			return printFlow(c, r, true)
		}),
	}
}

// printFlow prints the stages and what was delivered. With details it adds
// the goal, the stages' summaries, the cause of a stop and the gate.
func printFlow(c *cli.Context, r flow.Record, details bool) error {
	w := c.App.Writer
	if c.Bool("json") {
		return printJSON(w, r.JSON())
	}
	sayf(c, "flow %s (%s) over %s: %s", r.ID, r.Flow, r.Target, flowState(r))
	if details {
		sayf(c, "goal: %s", strings.Join(strings.Fields(r.Goal), " "))
	}
	t := table.New(w, "STAGE", "STATE", "TRY", "TIME", "COST", "RUNS", "FOLDER")
	for _, s := range r.Stages {
		runs := make([]string, len(s.Runs))
		for i, id := range s.Runs {
			runs[i] = string(id)
		}
		t.Row(s.Name, string(s.State), cmp.Or(unlessZero(s.Try), "-"), cmp.Or(forkTime(s.Duration), "-"),
			flowCost(s.Cost), cmp.Or(strings.Join(runs, ","), "-"), cmp.Or(s.Dir, "-"))
	}
	if err := t.Flush(); err != nil {
		return err
	}
	if details {
		printFlowDetails(c, r)
	}
	printDelivery(c, r)
	return nil
}

func printFlowDetails(c *cli.Context, r flow.Record) {
	for _, s := range r.Stages {
		if s.Summary != "" {
			sayf(c, "  %s says: %s", s.Name, table.OneLine(s.Summary, 300))
		}
	}
	if r.Cause != "" {
		sayf(c, "cause, in stage %s: %s", cmp.Or(r.Stage, "-"), r.Cause)
	}
	switch {
	case r.AwaitsAnswer() && r.Gate != nil:
		showGate(c, c.App.Writer, r)
		fmt.Fprintln(c.App.Writer, "\nNext:")
		printGateCommands(c.App.Writer, r)
	case r.State == flow.Failed, r.State == flow.Interrupted, r.IsApproved():
		fmt.Fprintf(c.App.Writer, "\nNext:\n  sbx flow resume %s\n", r.ID)
	}
}

func printDelivery(c *cli.Context, r flow.Record) {
	d := r.Delivery
	if d.Branch != "" {
		sayf(c, "branch: %s", d.Branch)
	}
	if d.Patch != "" {
		sayf(c, "patch: %s", d.Patch)
	}
	for _, file := range d.Files {
		sayf(c, "file: %s", file)
	}
	if d.Plan != "" {
		sayf(c, "undo: sbx plan rollback %s", d.Plan)
	}
	if d.Kept != "" {
		sayf(c, "not delivered: some work in %s", strings.TrimSuffix(d.Kept+" - "+d.WhyKept, " - "))
	} else if r.State == flow.Done && d.Branch == "" && len(d.Files) == 0 {
		sayf(c, "it changed nothing")
	}
	if len(d.Protected) > 0 {
		notice(c, "look before you use the result: it changes %s, from which the host can run code", table.FirstFew(d.Protected, 5, ", "))
	}
}

func flowState(r flow.Record) string {
	if r.IsApproved() {
		return "approved"
	}
	return string(r.State)
}

// flowCost shows an unknown cost as a dash, since a command has none.
func flowCost(cost *headless.USD) string {
	if cost == nil {
		return "-"
	}
	return describeCost((*float64)(cost))
}
