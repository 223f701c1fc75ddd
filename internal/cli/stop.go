package cli

import (
	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/control"
	"sbx/internal/runs"
)

func stopCommand() *cli.Command {
	return &cli.Command{
		Name:      "stop",
		Usage:     "end a run, a batch or a flow as Ctrl-C would, and keep its work",
		ArgsUsage: "[ID]",
		Description: "ID is that of a run, a batch or a flow, or `last`, the default: what this project has started last.\n" +
			"It returns once that has ended.\n\nExample: sbx stop k3f9",
		Action: withPaths(stopWork),
	}
}

func stopWork(c *cli.Context, paths config.Paths) error {
	return withRunID(c, paths, c.Args().Slice(), func(db *audit.DB, id audit.RunID) error {
		w, wait, err := runs.Stop(paths, db, string(id), ".")
		if err != nil {
			return err
		}
		if err := wait(c.Context); err != nil {
			return err
		}
		next := map[control.Kind]string{control.Run: "sbx show", control.Batch: "sbx fork show", control.Flow: "sbx flow resume"}[w.Kind]
		sayf(c, "%s has stopped; next: %s %s", w, next, w.ID)
		return nil
	})
}
