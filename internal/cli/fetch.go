package cli

import (
	"cmp"
	"errors"
	"os"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/backend/remote"
	"sbx/internal/config"
	"sbx/internal/fork"
	"sbx/internal/hint"
	"sbx/internal/job"
)

func fetchCommand() *cli.Command {
	return &cli.Command{
		Name:      "fetch",
		Usage:     "bring back the work that a run has left in another place",
		ArgsUsage: "[RUN]",
		Description: "After the stream of --on has broken, or sbx was killed, the work stays on the far side. It comes\n" +
			"back as it would have: into the project, as a plan, or as a fork's branch.\n\nExample: sbx fetch k3f9",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "discard", Usage: "drop the work instead, even if the place cannot be reached", DisableDefaultText: true},
		},
		Action: withPaths(fetchWork),
	}
}

func fetchWork(c *cli.Context, paths config.Paths) error {
	if c.NArg() > 1 {
		return usagef(c, "there is an argument too many: %q", c.Args().Get(1))
	} else if c.Bool("discard") && cmp.Or(c.Args().First(), audit.Last) == audit.Last {
		return usagef(c, "--discard needs the run's ID")
	}
	record, err := job.FindUndelivered(paths, audit.RunID(cmp.Or(c.Args().First(), audit.Last)), ".")
	if err != nil {
		return err
	}
	j := job.Job{
		Settings: config.Settings{Paths: paths}, Environ: os.Environ(), Recovered: printRecovered(c),
		Notice: func(text string) { notice(c, "%s", text) },
		Warn:   func(err error) { printError(c.App.ErrWriter, err) },
	}
	if j.Config, err = config.Load(paths.File()); err != nil {
		return err
	}
	reached := false
	err = j.WithFetch(c.Context, record, func(f *remote.Fetch, hasWork bool) error {
		switch reached = true; {
		case !hasWork:
			notice(c, "%s has no work of run %s", record.Place, record.Run)
			return nil
		case c.Bool("discard"):
			return f.Discard()
		}
		return deliver(c, j, f)
	})
	switch {
	case err == nil || reached || errors.Is(err, remote.ErrBusy):
		return err
	case !c.Bool("discard"):
		return hint.With(err, cmp.Or(hint.Of(err), "try again later")+"; to give the work up: sbx fetch --discard "+string(record.Run))
	}
	record.Forget()
	notice(c, "forgot run %s, whose files may still be there: %v", record.Run, err)
	return nil
}

func deliver(c *cli.Context, j job.Job, f *remote.Fetch) (err error) {
	if f.Role == "" {
		if j, err = j.Fetching(f); err == nil {
			_, err = runAsAsked(c, j)
		}
		return err
	}
	if err := f.Deliver(c.Context); err != nil {
		return err
	} else if f.Role == audit.RoleStage {
		notice(c, "next: sbx flow resume %s", f.Parent)
		return nil
	}
	return withForkRecords(j.Paths, func(r fork.Records) error {
		branch, err := r.Recover(c.Context, j, audit.BatchID(f.Parent), f.Run)
		if branch != "" {
			sayf(c, "the fork's work is on the branch %s", branch)
		} else {
			notice(c, "next: sbx fork clean %s", f.Parent)
		}
		return err
	})
}
