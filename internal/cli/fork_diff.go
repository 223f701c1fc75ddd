package cli

import (
	"errors"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/fork"
	"sbx/internal/term"
	"sbx/internal/text/printable"
)

func forkDiffCommand() *cli.Command {
	return &cli.Command{
		Name:      "diff",
		Usage:     "show what one fork changed",
		ArgsUsage: "[ID] N",
		Description: "Without an ID it takes the last batch. A terminal gets control characters spelled out;\n" +
			"a file or a pipe gets the exact patch.\n\n" +
			"Examples:\n  sbx fork diff 2 --stat\n  sbx fork diff m2x7 2 | git apply",
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "stat", Usage: "only list the files, with the size of each change", DisableDefaultText: true}},
		Action: withPaths(diffFork),
	}
}

func diffFork(c *cli.Context, paths config.Paths) error {
	id, number, err := batchAndFork(c)
	if err != nil {
		return err
	}
	return withBatch(paths, id, func(r fork.Records, b audit.Batch) error {
		if number == 0 && len(b.Forks) > 1 {
			return usagef(c, "say which fork, from 1 to %d", len(b.Forks))
		}
		number = max(number, 1)
		if !term.IsTerminal(c.App.Writer) {
			return r.Diff(c.Context, b, number, c.Bool("stat"), c.App.Writer)
		}
		out := printable.NewWriter(c.App.Writer)
		return errors.Join(r.Diff(c.Context, b, number, c.Bool("stat"), out), out.Flush())
	})
}
