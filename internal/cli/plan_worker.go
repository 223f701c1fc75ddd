package cli

import (
	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/plan/inbox"
)

func planWorkerCommand() *cli.Command {
	return &cli.Command{
		Name:  "worker",
		Usage: "collect plans from inboxes, and apply those that are approved",
		Description: "It validates each plan that a run with --inbox leaves, notifies you, and applies\n" +
			"approved plans, oldest first. It reads config.toml when it starts.\n\nExample: sbx plan worker --once",
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "once", Usage: "do what is due and exit, as for cron", DisableDefaultText: true}},
		Action: withPaths(runWorker),
	}
}

func runWorker(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "unexpected argument %q; the worker serves every inbox", c.Args().First())
	}
	settings, err := config.Load(paths.File())
	if err != nil {
		return err
	}
	plans, err := openPlans(c, paths)
	if err != nil {
		return err
	}
	defer closePlans(c, plans)
	ctx, stop := untilSignal(c)
	defer stop()
	worker := inbox.Worker{Paths: paths, Settings: settings, Store: plans, Print: func(line string) { notice(c, "%s", line) }}
	if c.Bool("once") {
		return worker.Once(ctx)
	}
	return worker.Run(ctx)
}
