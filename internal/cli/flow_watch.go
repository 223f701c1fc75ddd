package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/doctor"
	"sbx/internal/flow"
	"sbx/internal/job"
	"sbx/internal/term"
	"sbx/internal/text/table"
	"sbx/launcher"
)

// attended reports whether a person can be shown a gate, and answer.
func attended() bool { return term.IsTerminal(os.Stdin) && term.IsTerminal(os.Stderr) }

// newFlowRunner returns a runner for one flow, which reports on stderr. With ask,
// it puts gates to the person at the terminal.
func newFlowRunner(c *cli.Context, paths config.Paths, ask bool) *flow.Runner {
	runner := &flow.Runner{
		Paths:    paths,
		Changed:  printFlowProgress(c),
		Resolved: func(p config.Profile) { noticeWeakenings(c, p) },
		Template: job.Job{
			Environ: os.Environ(),
			Notice:  func(text string) { notice(c, "%s", text) },
			Warn:    func(err error) { printError(c.App.ErrWriter, err) },
			Started: printStatusOnce(c),
		},
	}
	if ask {
		runner.Ask = func(r flow.Record) (flow.Answer, error) { return askAtGate(c, r) }
	}
	return runner
}

// printFlowProgress returns a function that prints a line for each new try and activity.
func printFlowProgress(c *cli.Context) func(flow.Record, string) {
	var lastTry, lastActivity string
	return func(r flow.Record, activity string) {
		if r.State != flow.Running {
			return
		}
		try := r.Stage
		i := slices.IndexFunc(r.Stages, func(s flow.StageRecord) bool { return s.Name == r.Stage })
		if i >= 0 && r.Stages[i].Try > 1 {
			try += fmt.Sprintf(", try %d", r.Stages[i].Try)
		}
		if try != lastTry {
			notice(c, "flow %s is at: %s", r.ID, try)
		}
		if activity != "" && activity != lastActivity {
			notice(c, "flow %s, %s: %s", r.ID, r.Stage, table.OneLine(activity, 200))
		}
		lastTry, lastActivity = try, activity
	}
}

// printStatusOnce is for many sandboxes, which would all say the same of this host.
func printStatusOnce(c *cli.Context) func(launcher.Status) {
	var once sync.Once
	return func(status launcher.Status) { once.Do(func() { noticeEach(c, job.DescribeStatus(status)) }) }
}

// printFlowResult prints where a flow has got to, and turns that into an exit code.
func printFlowResult(c *cli.Context, r flow.Record, err error) error {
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
	term.IgnoreSIGPIPE() // a closed stdout or stderr must not end a flow
	ctx, stop := term.CancelOnSignal(c.Context, term.StopSignals()...)
	err := work(ctx)
	sig := stop()
	if sig == 0 {
		return err
	}
	reportError(c.App.ErrWriter, err)
	term.DieIfInterrupted(sig)
	return exitCode(128 + int(sig))
}
