package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/doctor"
	"sbx/internal/fork"
	"sbx/internal/term"
)

func forkCommand() *cli.Command {
	return &cli.Command{
		Name:      "fork",
		Usage:     "run up to 1,000 agents at once, each in its own sandbox and branch",
		UsageText: "sbx fork REPO --prompt TEXT|FILE [options]\nsbx fork REPO [options] -- COMMAND [ARGUMENT...]\nsbx fork list|show|logs|diff|clean",
		Description: `REPO is a path or a URL; write ./list for a folder that is named like a command.
Each fork's work comes back as a branch, also after a failure or Ctrl-C.
sbx exits with 0 if every fork is done and, with --check, one of them passes.

Examples:
   sbx fork . -p "fix the flaky test" -f 5 -b flaky --check "go test ./..."
   sbx fork . -f 20 -- sh -c './tune.sh --seed "$SBX_FORK"'`,
		Flags:       forkFlags(),
		Subcommands: forkSubcommands(),
		Before:      refuseMisplacedFlags,
		Action:      forkAction,
	}
}

// refuseMisplacedFlags keeps `sbx fork -f 3 clean` from cleaning.
func refuseMisplacedFlags(c *cli.Context) error {
	if name := c.Args().First(); c.Command.Command(name) != nil && c.NumFlags() > 0 {
		return usagef(c, "%[1]q is a command: put its flags after it, or write ./%[1]s for the repository", name)
	}
	return nil
}

func forkAction(c *cli.Context) error {
	if !c.Args().Present() && c.NumFlags() == 0 {
		return chooseCommand(c)
	}
	return withPaths(startBatch)(c)
}

func startBatch(c *cli.Context, paths config.Paths) error {
	var batch audit.Batch
	defer func() { noteBatchStart(c, paths, batch.ID) }()
	options, err := forkOptions(c, paths)
	if err != nil {
		return err
	}
	var editor *logEditor
	if c.Bool("open") {
		if editor, err = findEditor(paths); err != nil {
			return err
		}
	}
	view := newForkView(c.App.ErrWriter)
	defer view.Clear()
	options.Job.Started = printStatusOnce(c)
	options.Job.Notice = func(text string) { notice(c, "%s", text) }
	options.Job.Warn = func(err error) { printError(view, err) }
	c.App.ErrWriter = view
	noticeWeakenings(c, options.Job.Profile)

	ctx, stop := stopForksOnSignal(c, editor)
	batch, err = runBatch(ctx, options, view, editor)
	editor.wait()
	view.Clear()
	if batch.ID != "" {
		err = errors.Join(err, printBatch(c, paths, batch))
	}
	if sig := stop(); sig != 0 {
		if err != nil && !errors.Is(err, context.Canceled) {
			printError(view, err)
		}
		term.DieIfInterrupted(sig)
		return exitCode(128 + int(sig))
	}
	if batch.ID != "" {
		pruneIfDue(c, paths, 0)
	}
	if err == nil && !fork.Succeeded(batch) {
		return exitCode(exitFailed)
	}
	return doctor.Explain(err)
}

func runBatch(ctx context.Context, options fork.Options, view *forkView, editor *logEditor) (_ audit.Batch, err error) {
	batch, err := fork.Prepare(ctx, options)
	if err != nil {
		return audit.Batch{}, err
	}
	defer func() { err = errors.Join(err, batch.Close()) }()
	return batch.Run(ctx, fork.Watcher{
		Begun: func(b audit.Batch) {
			view.begin(b)
			editor.open(ctx, b, view)
		},
		Changed: view.change,
	})
}

// stopForksOnSignal returns a context that the first signal cancels. Later ones only
// print a message, since work is then being collected. stop returns the first, or 0.
func stopForksOnSignal(c *cli.Context, editor *logEditor) (_ context.Context, stop func() syscall.Signal) {
	term.IgnoreSIGPIPE() // a closed stdout or stderr must not end the forks
	ctx, cancel := context.WithCancel(c.Context)
	var first syscall.Signal
	stopHandling := term.OnSignal(func(sig syscall.Signal) {
		switch {
		case sig == syscall.SIGINT && editor.hasTerminal(): // the key was meant for the editor
		case first == 0:
			first = sig
			fmt.Fprintln(c.App.ErrWriter, "sbx: stopping the forks, and bringing back their work")
			cancel()
		default:
			fmt.Fprintln(c.App.ErrWriter, "sbx: still bringing back their work; sbx ends when it is safe")
		}
	}, term.StopSignals()...)
	return ctx, func() syscall.Signal {
		stopHandling()
		cancel()
		return first
	}
}
