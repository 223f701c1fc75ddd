package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"github.com/urfave/cli/v2"

	"sbx/internal/doctor"
	"sbx/internal/flow"
	"sbx/internal/term"
	"sbx/launcher"
)

// attended reports whether a person can be shown a gate, and answer.
func attended() bool { return term.IsTerminal(os.Stdin) && term.IsTerminal(os.Stderr) }

// flowWatcher prints a line on stderr for each thing that a flow does.
func flowWatcher(c *cli.Context, ask bool) flow.Watcher {
	var last, lastTry string
	w := flow.Watcher{Changed: func(r flow.Record, doing string) {
		i := slices.IndexFunc(r.Stages, func(s flow.StageRecord) bool { return s.Name == r.Stage })
		if r.State != flow.Running {
			return
		}
		try := r.Stage
		if i >= 0 && r.Stages[i].Try > 1 {
			try += fmt.Sprintf(", try %d", r.Stages[i].Try)
		}
		if try != lastTry {
			notice(c, "flow %s is at: %s", r.ID, try)
		}
		if doing != "" && doing != last {
			notice(c, "flow %s, %s: %s", r.ID, r.Stage, oneLine(doing, 200))
		}
		last, lastTry = doing, try
	}}
	if ask {
		w.Ask = func(r flow.Record) (flow.Answer, error) { return askAtGate(c, r) }
	}
	return w
}

// printStatusOnce is for many sandboxes, which would all say the same of this host.
func printStatusOnce(c *cli.Context) func(launcher.Status) {
	var once sync.Once
	return func(status launcher.Status) { once.Do(func() { printStatus(c, status) }) }
}

// concludeFlow prints where a flow has got to, and turns that into an exit code.
func concludeFlow(c *cli.Context, r flow.Record, err error) error {
	err = doctor.Explain(err)
	if r.ID == "" || errors.Is(err, flow.ErrRunning) {
		return err
	}
	switch err := errors.Join(err, printFlow(c, r, false)); {
	case err != nil:
		return err
	case r.State == flow.Rejected:
		return fmt.Errorf("flow %s was rejected in stage %s, and nothing was delivered", r.ID, r.Stage)
	case r.State == flow.Waiting:
		notice(c, "flow %s waits at the gate of %s", r.ID, r.Stage)
		fmt.Fprintf(c.App.ErrWriter, "  sbx flow show %s\n", r.ID)
		printGateCommands(c.App.ErrWriter, r)
		return exitCode(exitAtGate)
	}
	return nil
}

// untilStopped gives work a context that the first signal ends. sbx then waits
// for the stage to stop and the flow to be saved, and exits as the signal asked.
func untilStopped(c *cli.Context, work func(context.Context) error) error {
	// A closed stdout or stderr must not end a flow.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	ctx, cancel := context.WithCancel(c.Context)
	caught := make(chan os.Signal, 1)
	go func() {
		caught <- <-signals
		cancel()
	}()
	err := work(ctx)
	signal.Stop(signals)
	close(signals)
	sig, stopped := (<-caught).(syscall.Signal)
	if !stopped {
		return err
	}
	reportError(c.App.ErrWriter, err)
	term.DieIfInterrupted(sig)
	return exitCode(128 + int(sig))
}
