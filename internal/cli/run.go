package cli

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"sbx/internal/config"
	"sbx/internal/doctor"
	"sbx/internal/run"
	"sbx/launcher"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a command in a sandbox, behind the allowlist",
		ArgsUsage: "-- COMMAND [ARGUMENT...]",
		Description: `The command can change only its project and reach only allowed hosts.
sbx exits as the command does, or with 124 after --timeout, 125 if sbx fails,
126 or 127 if the command cannot be run, and 3 for --fail-on-deny.

Example:
   sbx run --allow @pypi -- claude -p "fix the failing tests" --dangerously-skip-permissions`,
		Flags: profileFlags(),
		OnUsageError: func(c *cli.Context, err error, _ bool) error {
			noteRefusedRun(c, config.Profile{})
			return exitError{run.ExitFailed, usageError(c, err, false)}
		},
		Action: runAction,
	}
}

func runAction(c *cli.Context) error {
	job, err := newJob(c)
	if err != nil {
		noteRefusedRun(c, job.Profile)
		return exitError{run.ExitFailed, err}
	}
	// A closed stderr must not end the run, nor replace its exit code.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	noticeWeakenings(c, job.Profile)
	start := runAndSumUp
	if job.Profile.Stage != "" || job.Profile.Inbox {
		start = runForPlans
	}
	result, err := start(c, job)
	if result.Exit.Signal == syscall.SIGINT && startedFromShell() {
		dieOfInterrupt()
	}
	return exitError{result.Code, doctor.Explain(err)}
}

func runAndSumUp(c *cli.Context, job run.Job) (run.Result, error) {
	result, err := run.Run(c.Context, job)
	printSummary(c, job.Profile, result)
	return result, err
}

func newJob(c *cli.Context) (run.Job, error) {
	job := run.Job{
		Command: c.Args().Slice(), Environ: os.Environ(),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, StandIn: true,
		Notice:  func(text string) { notice(c, "%s", text) },
		Warn:    func(err error) { printError(c.App.ErrWriter, err) },
		Started: func(status launcher.Status) { printStatus(c, status) },
	}
	if len(job.Command) == 0 {
		return job, usagef(c, "there is no command to run; put it after --")
	}
	paths, err := config.Locate()
	if err != nil {
		return job, err
	}
	settings, err := resolveSettings(c, paths, config.Selection{})
	job.Paths, job.Settings, job.Profile = settings.Paths, settings.Config, settings.Profile
	if err != nil {
		return job, err
	}
	return job, checkPlanFlags(c, job)
}

// startedFromShell reports whether stdin is the terminal of a session that
// something else leads.
func startedFromShell() bool {
	_, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	session, _ := unix.Getsid(0)
	return err == nil && session != os.Getpid()
}

// dieOfInterrupt ends sbx as Ctrl-C ended the command. A shell reports 130
// either way, but leaves a loop or a script only this way.
func dieOfInterrupt() {
	if !signal.Ignored(syscall.SIGINT) && syscall.Kill(os.Getpid(), syscall.SIGINT) == nil {
		time.Sleep(time.Second) // the signal may reach another thread
	}
}
