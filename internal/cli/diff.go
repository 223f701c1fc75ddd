package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/runs"
	"sbx/internal/snapshot"
	"sbx/internal/snapshot/summary"
	"sbx/internal/undo"
	"sbx/internal/workspace/inplace"
)

func diffCommand() *cli.Command {
	return &cli.Command{
		Name:        "diff",
		Usage:       "show what a run changed in its project",
		ArgsUsage:   "[RUN] [PATH...]",
		Description: runArgumentHelp + "Examples:\n  sbx diff --stat\n  sbx diff k3f9 src/",
		Flags:       []cli.Flag{&cli.BoolFlag{Name: "stat", Usage: "list the paths, without their text", DisableDefaultText: true}},
		Action:      onSavedRun(showDiff),
	}
}

// A savedRun is the arguments [RUN] [PATH...].
type savedRun struct {
	*undo.Run
	paths     config.Paths
	selection undo.Selection
}

func onSavedRun(action func(*cli.Context, savedRun) error) cli.ActionFunc {
	return withPaths(func(c *cli.Context, paths config.Paths) error {
		settings, err := config.Load(paths.File())
		if err != nil {
			return err
		}
		logged, names := loggedRuns(c, paths), c.Args().Slice()
		record, err := undo.Find(paths, audit.RunID(c.Args().First()), ".", logged)
		if errors.Is(err, undo.ErrNoRun) { // so it is a path
			record, err = undo.Find(paths, audit.Last, ".", logged)
		} else {
			names = c.Args().Tail()
		}
		if err != nil {
			return err
		}
		host := inplace.Host{Paths: paths, Config: settings, Notice: func(text string) { notice(c, "%s", text) }}
		run, err := undo.Open(c.Context, host, record, func(killed snapshot.Record, o inplace.Outcome) {
			runs.RecordRecovered(paths, killed, o)
			printRecovered(c)(killed, o)
		})
		if err != nil {
			return err
		}
		defer run.Close()
		selection, err := run.Select(names)
		if err != nil {
			return err
		}
		return action(c, savedRun{run, paths, selection})
	})
}

// loggedRuns does without the log if it must, since the snapshots do not depend on it.
func loggedRuns(c *cli.Context, paths config.Paths) []audit.Summary {
	db, err := audit.OpenExisting(paths.Log())
	if err != nil {
		return nil
	}
	defer db.Close()
	all, err := db.Runs()
	if err != nil {
		printError(c.App.ErrWriter, err)
	}
	return all
}

func showDiff(c *cli.Context, r savedRun) error {
	s := r.Summary(c.Context, r.selection)
	switch {
	case r.Live:
		notice(c, "run %s is still going on, so this is what has changed so far", r.Run.Run)
	case r.Killed:
		notice(c, "run %s was killed, so this may include changes that came after it", r.Run.Run)
	}
	for _, plan := range r.HeldIn {
		notice(c, "its changes to protected paths were held back: sbx plan show %s", plan)
	}
	if s.IsEmpty() {
		noticeUnchanged(c, r)
		return nil
	}
	out := bufio.NewWriter(c.App.Writer)
	var err error
	if c.Bool("stat") {
		err = s.WriteStat(out, r.Store, r.Project)
	} else {
		err = s.WritePatch(out, r.Store, r.Project)
	}
	writeTotals(out, r.Project, s, c.Bool("stat"))
	return errors.Join(err, out.Flush())
}

func writeTotals(w io.Writer, project string, s summary.Summary, counts bool) {
	for _, line := range gitLines(project, s) {
		fmt.Fprintln(w, line)
	}
	if counts {
		fmt.Fprintln(w, "In all:", s.Counts())
	}
}

func noticeUnchanged(c *cli.Context, r savedRun) {
	if len(r.selection) > 0 {
		notice(c, "run %s changed nothing there", r.Run.Run)
		return
	}
	notice(c, "run %s changed nothing in %s", r.Run.Run, r.Project)
	if hint := undo.LastChange(r.paths, r.Project); hint != "" {
		notice(c, "hint: %s", hint)
	}
}
