package cli

import (
	"cmp"
	"os"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/job"
	"sbx/internal/last"
	"sbx/internal/runs"
	"sbx/internal/term"
	"sbx/launcher"
)

func execCommand() *cli.Command {
	return &cli.Command{
		Name:      "exec",
		Usage:     "run a command or a shell in a run's sandbox, under its limits",
		ArgsUsage: "[RUN] [-- COMMAND [ARGUMENT...]]",
		Description: "Without a command it starts your shell. The exit codes are those of `sbx run`.\n" + runArgumentHelp +
			"Examples:\n  sbx exec k3f9 -- git status\n  sbx exec",
		SkipFlagParsing: true, // or a first "--" would be lost
		Action:          withPaths(execAction),
	}
}

func execAction(c *cli.Context, paths config.Paths) error {
	operands := c.Args().Slice()
	command := []string{cmp.Or(os.Getenv("SHELL"), "sh")}
	switch i := slices.Index(operands, "--"); {
	case c.Args().First() == "--help" || c.Args().First() == "-h":
		return cli.ShowCommandHelp(c.Lineage()[1], c.Command.Name)
	case i >= 0 && i == len(operands)-1:
		return exitError{job.ExitFailed, usagef(c, "there is no command after --")}
	case i >= 0:
		operands, command = operands[:i], operands[i+1:]
	case len(operands) > 1:
		return exitError{job.ExitFailed, usagef(c, "put the command after --")}
	}

	exit := launcher.Exit{Code: job.ExitFailed}
	err := withRunID(c, paths, operands, func(db *audit.DB, id audit.RunID) error {
		run, err := last.LiveRun(paths, db, id, ".")
		if err != nil {
			return err
		}
		term.IgnoreSIGPIPE()
		signals := make(chan syscall.Signal, 16)
		defer term.OnSignal(func(sig syscall.Signal) {
			if len(signals) < cap(signals) {
				signals <- sig
			}
		}, append(term.StopSignals(), syscall.SIGQUIT, syscall.SIGWINCH)...)()
		exit, err = runs.Exec(paths, db, run, runs.Command{
			Args: command, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Term: os.Getenv("TERM"), Signals: signals,
		})
		return err
	})
	term.DieIfInterrupted(exit.Signal)
	return exitError{exit.Code, err}
}
