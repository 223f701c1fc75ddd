package cli

import (
	"errors"
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/output"
)

func outputCommand() *cli.Command {
	return &cli.Command{
		Name:        "output",
		Usage:       "show what a run printed, and what its agent said and did",
		ArgsUsage:   "[RUN]",
		Description: runArgumentHelp + "Example: sbx output --follow",
		Flags:       []cli.Flag{&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on until the run has ended", DisableDefaultText: true}},
		Action:      onRun(printOutput),
	}
}

func printOutput(c *cli.Context, paths config.Paths, db *audit.DB, run audit.Summary) error {
	defer suspendWhileIdle(db)()
	for dir, offset := output.Dir(paths, run.Run), int64(0); ; {
		follow := c.Bool("follow") && run.State == audit.Running
		text, next, err := output.Read(dir, offset, follow)
		if _, writeErr := io.WriteString(c.App.Writer, text); err != nil || writeErr != nil {
			return errors.Join(err, writeErr)
		}
		if offset = next; !follow {
			if offset == 0 {
				noticeNoOutput(c, run)
			}
			return nil
		}
		time.Sleep(100 * time.Millisecond)
		if run, err = db.Run(run.ID); err != nil {
			return err
		}
	}
}

func noticeNoOutput(c *cli.Context, run audit.Summary) {
	switch {
	case run.Outcome == audit.OutcomeNotStarted:
		notice(c, "run %s did not start; `sbx show %[1]s` says why", run.ID)
	case run.Role == audit.RoleExec:
		notice(c, "the output of `sbx exec` is not kept")
	case run.Legacy:
		notice(c, "there is no output of run %s: it is from an older sbx, which kept none", run.ID)
	case run.State == audit.Running:
		notice(c, "there is no output of run %s: it has printed nothing yet, or has --keep-output=false", run.ID)
	default:
		notice(c, "there is no output of run %s: it has printed nothing, had --keep-output=false, or was pruned", run.ID)
	}
}
