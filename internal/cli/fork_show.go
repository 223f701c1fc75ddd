package cli

import (
	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/fork"
)

func forkShowCommand() *cli.Command {
	return &cli.Command{
		Name:        "show",
		Usage:       "show the summary of a batch, also while it runs",
		ArgsUsage:   "[ID]",
		Description: "Without an ID it shows the last batch.\n\nExample: sbx fork show last --json | jq .totals",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      withPaths(showBatch),
	}
}

func showBatch(c *cli.Context, paths config.Paths) error {
	id, err := batchArgument(c)
	if err != nil {
		return err
	}
	return withBatch(paths, id, func(_ fork.Records, b audit.Batch) error {
		if err := printBatch(c, paths, b); err != nil {
			return err
		}
		noticeLeftovers(c, b)
		return nil
	})
}
