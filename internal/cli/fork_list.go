package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/fork"
	"sbx/internal/last"
	"sbx/internal/text/table"
)

func forkSubcommands() []*cli.Command {
	return []*cli.Command{forkListCommand(), forkShowCommand(), forkLogsCommand(), forkDiffCommand(), forkCleanCommand()}
}

func forkListCommand() *cli.Command {
	return &cli.Command{
		Name:        "list",
		Usage:       "list past and present batches, oldest first",
		Description: "A batch is one use of `sbx fork`.\n\nExample: sbx fork list --json | jq -r '.forks[].branch'",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      withPaths(listBatches),
	}
}

func listBatches(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "unexpected argument %q; `sbx fork show ID` shows one batch", c.Args().First())
	}
	var batches []audit.Batch
	err := withForkRecords(paths, func(r fork.Records) (err error) {
		batches, err = r.Batches()
		return err
	})
	switch {
	case err != nil && !errors.Is(err, audit.ErrNoBatch):
		return err
	case len(batches) == 0:
		notice(c, "%s", audit.ErrNoBatch)
		return nil
	case c.Bool("json"):
		for _, b := range batches {
			if err := printJSON(c.App.Writer, fork.JSON(b)); err != nil {
				return err
			}
		}
		return nil
	}
	t := table.New(c.App.Writer, "ID", "START", "FORKS", "COST", "REPO", "PROMPT")
	for _, b := range batches {
		t.Row(string(b.ID), b.Started.Format(time.DateTime), fork.CountStatuses(b.Forks), batchCost(fork.Totals(b)), cmp.Or(b.URL, b.Repo), firstPrompt(b))
	}
	if err := t.Flush(); err != nil {
		return err
	}
	for _, b := range batches {
		noticeLeftovers(c, b)
	}
	return nil
}

func batchCost(t fork.Total) string {
	switch {
	case t.KnownCosts+t.UnknownCosts == 0:
		return "-"
	case t.KnownCosts == 0:
		return describeCost(nil)
	case t.UnknownCosts > 0:
		return fmt.Sprintf("%s, %d unknown", describeCost(&t.Cost), t.UnknownCosts)
	}
	return describeCost(&t.Cost)
}

func firstPrompt(b audit.Batch) string {
	if len(b.Forks) == 0 || b.Forks[0].Prompt == "" {
		return "-"
	}
	return table.OneLine(b.Forks[0].Prompt, 50)
}

func noticeLeftovers(c *cli.Context, b audit.Batch) {
	if slices.ContainsFunc(b.Forks, func(f audit.Fork) bool { return fork.HasLeftovers(b, f) }) {
		notice(c, "batch %[1]s may hold work that is on no branch; `sbx fork clean %[1]s` brings back what it can", b.ID)
	}
}

// withForkRecords fails with audit.ErrNoBatch if there is no log.
func withForkRecords(paths config.Paths, use func(fork.Records) error) error {
	db, err := audit.OpenExisting(paths.Log())
	if errors.Is(err, audit.ErrNoLog) {
		return audit.ErrNoBatch
	} else if err != nil {
		return err
	}
	defer db.Close()
	defer suspendWhileIdle(db)()
	return use(fork.Records{DB: db, Paths: paths, Environ: os.Environ()})
}

// withBatch is withForkRecords for one batch, by default the last.
func withBatch(paths config.Paths, id audit.BatchID, use func(fork.Records, audit.Batch) error) error {
	return withForkRecords(paths, func(r fork.Records) error {
		b, err := last.Batch(r, cmp.Or(id, audit.Last), last.ToRead)
		if err != nil {
			return err
		}
		return use(r, b)
	})
}

// batchAndFork reads the arguments [ID] [N]. No ID is a number.
func batchAndFork(c *cli.Context) (id audit.BatchID, number int, err error) {
	args := c.Args().Slice()
	if len(args) > 0 {
		if _, err := strconv.Atoi(args[0]); err != nil && args[0] != "" {
			id, args = audit.BatchID(args[0]), args[1:]
		}
	}
	switch len(args) {
	case 0:
		return id, 0, nil
	case 1:
		if number, err = strconv.Atoi(args[0]); err != nil || number < 1 {
			return "", 0, usagef(c, "%q is not the number of a fork; they count from 1", args[0])
		}
		return id, number, nil
	}
	return "", 0, usagef(c, "unexpected argument %q", args[1])
}

// batchArgument reads the argument [ID].
func batchArgument(c *cli.Context) (audit.BatchID, error) {
	switch {
	case c.NArg() > 1:
		return "", usagef(c, "unexpected argument %q", c.Args().Get(1))
	case c.NArg() == 1 && c.Args().First() == "":
		return "", usagef(c, "the batch's ID is empty")
	}
	return audit.BatchID(c.Args().First()), nil
}
