package cli

import (
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
)

// commandWidth keeps a long prompt from filling the screen.
const commandWidth = 60

func runsCommand() *cli.Command {
	return &cli.Command{
		Name:        "runs",
		Usage:       "list past and present runs, oldest first",
		Description: "`sbx show ID` has the details of one.\n\nExample: sbx runs --json | jq 'select(.denied > 0)'",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      withPaths(listRuns),
	}
}

func listRuns(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "unexpected argument %q; `sbx show ID` shows one run", c.Args().First())
	}
	db, err := openLog(c, paths)
	if db == nil {
		return err
	}
	defer db.Close()
	runs, err := db.RunsAndExecs()
	if err != nil {
		return err
	}
	if c.Bool("json") {
		for _, run := range runs {
			if err := printJSON(c.App.Writer, run.JSON()); err != nil {
				return err
			}
		}
		return nil
	}

	t := table.New(c.App.Writer, "ID", "NAME", "START", "DURATION", "EXIT", "ALLOWED", "DENIED", "OUTCOME", "PROJECT", "COMMAND")
	for _, run := range runs {
		exit, outcome := string(run.State), string(run.Outcome)
		if run.State == audit.Finished {
			exit = strconv.Itoa(run.Exit)
		} else if !run.Waits.Until.IsZero() {
			outcome = "waiting until " + run.Waits.Until.Format("Mon 15:04")
		}
		if run.Role == audit.RoleExec {
			run.Name = "exec in " + run.Parent
		}
		t.Row(string(run.ID), run.Name, run.Start.Format(time.DateTime), units.Duration(run.Duration), exit,
			strconv.Itoa(run.Allowed), strconv.Itoa(run.Denied), outcome, run.Project, table.ClipEnd(printable.Command(run.Command), commandWidth))
	}
	return t.Flush()
}
