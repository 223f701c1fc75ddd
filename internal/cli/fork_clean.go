package cli

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/fork"
	"sbx/internal/job"
	"sbx/internal/last"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
)

func forkCleanCommand() *cli.Command {
	return &cli.Command{
		Name:      "clean",
		Usage:     "bring back stranded work, and remove the checkouts and logs of batches that have ended",
		ArgsUsage: "[ID]",
		Description: "Without an ID it takes every batch. Work that is on no branch yet becomes one; if that fails,\n" +
			"its folder is kept and the exit code is 1. Branches, kept clones and summaries stay.\n\n" +
			"Examples:\n  sbx fork clean --dry-run\n  sbx fork clean last",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "dry-run", Aliases: []string{"n"}, Usage: "only say what would be done", DisableDefaultText: true},
			&cli.BoolFlag{Name: "force", Usage: "also drop kept work that git cannot bring back, such as ignored files", DisableDefaultText: true},
			jsonFlag(),
		},
		Action: withPaths(cleanBatches),
	}
}

func cleanBatches(c *cli.Context, paths config.Paths) error {
	id, err := batchArgument(c)
	if err != nil {
		return err
	}
	var (
		anyStep, kept bool
		printErr      error
	)
	onStep := func(s fork.Step) {
		anyStep, kept = true, kept || s.Action == fork.Kept
		printErr = errors.Join(printErr, printCleanStep(c, s))
	}
	err = withForkRecords(paths, func(r fork.Records) error {
		if id == audit.Last {
			b, err := last.Batch(r, id, last.ToChange)
			if err != nil {
				return err
			}
			id = b.ID
		}
		settings, err := config.Resolve(r.Paths, config.Selection{NoProject: true})
		if err != nil {
			return err
		}
		j := job.Job{
			Settings: settings, Environ: r.Environ,
			Notice: func(text string) { notice(c, "%s", text) },
			Warn:   func(err error) { printError(c.App.ErrWriter, err) },
		}
		return r.Clean(c.Context, fork.Cleanup{Batch: id, DryRun: c.Bool("dry-run"), Force: c.Bool("force"), Job: j, OnStep: onStep})
	})
	switch {
	case err != nil && (id != "" || !errors.Is(err, audit.ErrNoBatch)):
		return err
	case !anyStep:
		notice(c, "there is nothing to clean")
	case kept:
		return exitError{exitFailed, printErr}
	}
	return printErr
}

type cleanStepJSON struct {
	Batch     audit.BatchID `json:"batch"`
	Fork      int           `json:"fork,omitempty"`
	Action    fork.Action   `json:"action"`
	Path      string        `json:"path"`
	Branch    string        `json:"branch,omitempty"`
	Protected []string      `json:"protected,omitempty"`
	Error     string        `json:"error,omitempty"`
}

func printCleanStep(c *cli.Context, s fork.Step) error {
	if c.Bool("json") {
		j := cleanStepJSON{Batch: s.Batch, Fork: s.Fork, Action: s.Action, Path: s.Path, Branch: s.Branch, Protected: s.Protected}
		if s.Cause != nil {
			j.Error = s.Cause.Error()
		}
		return printJSON(c.App.Writer, j)
	}
	subject := "batch " + string(s.Batch)
	if s.Fork > 0 {
		subject += fmt.Sprintf(", fork %d", s.Fork)
	}
	var text string
	switch dry := c.Bool("dry-run"); {
	case s.Action == fork.Kept:
		printError(c.App.ErrWriter, fmt.Errorf("%s: kept %s: %w", subject, s.Path, s.Cause))
	case s.Action == fork.InUse:
		text = "still in use, so left alone"
	case s.Action == fork.Recovered && dry:
		text = "would bring back any work in " + s.Path
	case s.Action == fork.Recovered:
		text = "its work is now on the branch " + s.Branch
	case dry:
		text = "would remove " + s.Path
	default:
		text = "removed " + s.Path
	}
	if len(s.Protected) > 0 {
		notice(c, "look before you check out %s: it changes %s, from which the host can run code", s.Branch, table.FirstFew(s.Protected, 5, ", "))
	}
	if text == "" {
		return nil
	}
	_, err := fmt.Fprintln(c.App.Writer, printable.Line(subject+": "+text))
	return err
}
