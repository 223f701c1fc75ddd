package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/doctor"
	"sbx/internal/job"
	"sbx/internal/runs"
	"sbx/internal/term"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a command in a sandbox, behind the allowlist",
		ArgsUsage: "-- COMMAND [ARGUMENT...]",
		Description: `The command can change only its project and reach only allowed hosts.
The project is saved first, so that "sbx undo" can take the changes back.
sbx exits as the command does, or with 124 after --timeout, 125 if sbx fails,
126 or 127 if the command cannot be run, and 3 for --fail-on-deny.

Example:
   sbx run --allow @pypi -- claude -p "fix the failing tests" --dangerously-skip-permissions`,
		Flags: append(profileFlags("setup"),
			&cli.BoolFlag{Name: "explain", Usage: "run nothing, and say what the command could read, write and reach", DisableDefaultText: true},
			&cli.BoolFlag{Name: "exclusive", Usage: "do not start while another such run is going in the project", DisableDefaultText: true},
			&cli.BoolFlag{Name: "detach", Usage: "print the run's ID once it has started, and leave it running", DisableDefaultText: true}),
		OnUsageError: func(c *cli.Context, err error, _ bool) error {
			return refuseRun(c, job.Job{}, usageError(c, err, false))
		},
		Action: runAction,
	}
}

func runAction(c *cli.Context) error {
	detached := term.Detached()
	if c.Bool("detach") && !c.Bool("explain") && !detached {
		code, err := term.Detach()
		if err != nil {
			return refuseRun(c, job.Job{}, fmt.Errorf("cannot detach: %w", err))
		}
		return exitCode(code)
	}
	j, err := newJob(c)
	if err == nil && detached {
		err = detachJob(c, &j)
	}
	if err != nil {
		return refuseRun(c, j, err)
	} else if c.Bool("explain") {
		noticeWeakenings(c, j.Profile)
		return explainRun(c, j)
	}
	if c.Bool("exclusive") {
		lock, err := runs.Exclude(j.Paths, j.Profile.Dir)
		if err != nil {
			return refuseRun(c, j, err)
		}
		defer lock.Unlock()
	}
	term.IgnoreSIGPIPE() // a closed stderr must not end the run, nor replace its exit code
	noticeWeakenings(c, j.Profile)
	saving := &savingDisplay{c: c}
	j.WhileSaving = saving.begin
	result, err := runAsAsked(c, j)
	if saving.signal != 0 && result.ID == "" {
		result.Code, result.Exit.Signal = 128+int(saving.signal), saving.signal
	}
	if result.ID != "" && result.Exit.Signal == 0 {
		pruneIfDue(c, j.Paths, result.Saved)
	}
	term.DieIfInterrupted(result.Exit.Signal)
	return exitError{result.Code, doctor.Explain(err)}
}

// detachJob has j leave the caller once its command runs.
func detachJob(c *cli.Context, j *job.Job) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	j.Stdout, j.Stderr, j.Detached = null, null, true
	j.Running = func(id audit.RunID) {
		sayf(c, "%s", id)
		term.Leave(null)
	}
	return err
}

// refuseRun records a run that never became a job, but for a slip at a terminal.
func refuseRun(c *cli.Context, j job.Job, err error) error {
	args := c.Lineage()[1].Args().Slice()
	if i := slices.Index(args, "--"); i >= 0 {
		args, j.Command = args[:i], args[i+1:]
	}
	if slices.Contains(args, "--explain") {
		return exitError{job.ExitFailed, err}
	}
	noteRefusedRun(c, args, j.Profile)
	exit, _ := errors.AsType[exitError](err)
	isSlip := exit.code == exitUsage || strings.HasPrefix(err.Error(), "--")
	if paths, pathsErr := config.Locate(); pathsErr == nil && (!isSlip || !term.IsTerminal(c.App.ErrWriter)) {
		if i := slices.Index(args, "--dir"); i >= 0 && i+1 < len(args) {
			j.Profile.Dir = args[i+1]
		}
		j.Paths, j.Environ = paths, os.Environ()
		job.RecordRefusal(c.Context, j, err)
	}
	return exitError{job.ExitFailed, err}
}

// runAsAsked runs a job in its project, or for plans.
func runAsAsked(c *cli.Context, j job.Job) (job.Result, error) {
	if j.Profile.Stage != "" || j.Profile.Inbox {
		return runForPlans(c, j)
	}
	return runJob(c, j)
}

func runJob(c *cli.Context, j job.Job) (job.Result, error) {
	result, err := job.Run(c.Context, j)
	printSummary(c, j.Profile, result)
	return result, err
}

func newJob(c *cli.Context) (job.Job, error) {
	j := job.Job{
		Command: c.Args().Slice(), Environ: os.Environ(),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ForwardSignals: true,
		Notice:    func(text string) { notice(c, "%s", text) },
		Warn:      func(err error) { printError(c.App.ErrWriter, err) },
		Recovered: printRecovered(c),
	}
	if len(j.Command) == 0 && c.Bool("explain") {
		j.Command = []string{"sh"}
	} else if len(j.Command) == 0 {
		return j, usagef(c, "there is no command to run; put it after --")
	}
	paths, err := config.Locate()
	if err != nil {
		return j, err
	}
	if j.Settings, err = resolveSettings(c, paths, config.Selection{}); err != nil {
		return j, err
	}
	return j, checkPlanFlags(c, j)
}
