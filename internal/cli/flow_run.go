package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/job"
	"sbx/internal/last"
)

// notForFlows are the flags of `sbx run` that a flow's file settles for each stage.
var notForFlows = []string{"stage", "inbox", "publish", "name", "timeout"}

func flowRunCommand() *cli.Command {
	flags := []cli.Flag{
		&cli.StringFlag{Name: "branch", Aliases: []string{"b"}, Usage: "deliver the work as the branch `NAME`"},
		&cli.StringFlag{Name: "model", Aliases: []string{"m"}, Usage: "use `MODEL` in the stages that name none"},
		&cli.BoolFlag{Name: "data-may-leave", Usage: "let a remote model read the data room", DisableDefaultText: true},
		jsonFlag(),
	}
	for _, f := range profileFlags() {
		switch name := f.Names()[0]; {
		case slices.Contains(notForFlows, name):
			f = &cli.GenericFlag{Name: name, Hidden: true, Value: new(choice)}
		case name == "fail-on-deny":
			f = &cli.BoolFlag{Name: name, Usage: "count a stage or step as failed if it had a request denied", DisableDefaultText: true}
		case name == "dir":
			f = &cli.StringFlag{Name: name, Usage: "work over the repository or data in `DIR`, in place of the working directory"}
		}
		flags = append(flags, f)
	}
	return &cli.Command{
		Name:      "run",
		Usage:     "start a flow",
		ArgsUsage: "NAME GOAL",
		Description: `NAME is refactor, analyze, a flow of your own, or the path of a flow file.
sbx exits with 0 when the flow is done, 1 if it failed or was rejected, and 4 if it waits at a gate.

Examples:
   sbx flow run refactor "split parser.go, and keep the tests passing" -b split
   sbx flow run analyze "which region lost customers?" --dir ~/sales --model qwen3-coder \
      --host-port 11434 --env ANTHROPIC_BASE_URL=http://localhost:11434 --env ANTHROPIC_AUTH_TOKEN=ollama`,
		Flags:  flags,
		Action: startFlow,
	}
}

func startFlow(c *cli.Context) error {
	var made flow.ID
	defer func() { noteFlowStart(c, made) }()
	order, err := newFlowOrder(c)
	if err != nil {
		return err
	}
	return untilStopped(c, func(ctx context.Context) error {
		noticeWeakenings(c, order.Job.Profile)
		r, err := flow.Start(ctx, order, flowWatcher(c, attended()))
		made = r.ID
		return concludeFlow(c, r, err)
	})
}

// newFlowOrder reads the command line. flow.Start judges what it asks for.
func newFlowOrder(c *cli.Context) (o flow.Order, err error) {
	if err := checkFlowLine(c); err != nil {
		return o, err
	}
	o = flow.Order{
		Flow: c.Args().Get(0), Goal: c.Args().Get(1),
		Branch: c.String("branch"), Model: c.String("model"), DataMayLeave: c.Bool("data-may-leave"),
	}
	paths, err := config.Locate()
	if err != nil {
		return o, err
	}
	if o.Flags, err = givenProfileFlags(c, paths); err != nil {
		return o, err
	}
	settings, err := config.Resolve(paths, config.Selection{Flags: o.Flags})
	if err != nil {
		return o, err
	}
	if o.Target, err = filepath.Abs(paths.Expand(cmp.Or(settings.Profile.Dir, "."))); err != nil {
		return o, err
	}
	o.Job, err = flowJob(c, o.Target, o.Flags)
	return o, err
}

func checkFlowLine(c *cli.Context) error {
	for _, name := range notForFlows {
		if c.IsSet(name) {
			return usagef(c, "--%s is for `sbx run`: each stage of a flow has its own workspace, ports, name and timeout", name)
		}
	}
	switch {
	case c.NArg() < 2:
		return usagef(c, "name a flow, such as refactor, and give its goal in quotes")
	case c.NArg() > 2:
		return usagef(c, "%q is one argument too many; the goal goes in quotes", c.Args().Get(2))
	case strings.TrimSpace(c.Args().Get(1)) == "":
		return usagef(c, "the goal is empty")
	}
	for _, name := range []string{"branch", "model"} {
		if c.IsSet(name) && strings.TrimSpace(c.String(name)) == "" { // such as an unset variable
			return usagef(c, "--%s is empty", name)
		}
	}
	return nil
}

// flowJob returns the template of a flow's sandboxes. It depends on no working
// directory, so a resumed flow gets what it started with.
func flowJob(c *cli.Context, target string, flags []string) (j job.Job, err error) {
	j = job.Job{
		Environ: os.Environ(),
		Notice:  func(text string) { notice(c, "%s", text) },
		Warn:    func(err error) { printError(c.App.ErrWriter, err) },
		Started: printStatusOnce(c),
	}
	if j.Paths, err = config.Locate(); err != nil {
		return j, err
	}
	settings, err := config.Resolve(j.Paths, config.Selection{Flags: flags, Project: target})
	j.Config, j.Profile = settings.Config, settings.Profile
	return j, err
}

func flowResumeCommand() *cli.Command {
	return &cli.Command{
		Name:      "resume",
		Usage:     "go on with a flow, repeating no finished stage",
		ArgsUsage: "[ID]",
		Description: "Without an ID it takes the project's last flow. The flags and profile of `sbx flow run` apply again, and so do its exit codes.\n\n" +
			"Examples:\n  sbx flow resume last\n  sbx flow resume --all    # for cron: silent when there is nothing to do",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "all", Usage: "take every flow that was interrupted or approved, and ask nothing", DisableDefaultText: true},
			jsonFlag(),
		},
		Action: resumeAction,
	}
}

func resumeAction(c *cli.Context) error {
	if c.Bool("all") {
		return resumeAll(c)
	}
	return onFlow(flow.Last, last.ToChange, func(c *cli.Context, _ config.Paths, r flow.Record) error {
		return untilStopped(c, func(ctx context.Context) error { return resumeFlow(ctx, c, r, attended()) })
	})(c)
}

func resumeFlow(ctx context.Context, c *cli.Context, r flow.Record, ask bool) error {
	j, err := flowJob(c, r.Target, r.Flags)
	if err != nil {
		return fmt.Errorf("flow %s: %w", r.ID, err)
	}
	noticeWeakenings(c, j.Profile)
	r, err = flow.Resume(ctx, j, r.ID, flowWatcher(c, ask))
	return concludeFlow(c, r, err)
}

// resumeAll leaves failed flows alone: cron would pay for the same failure again and again.
func resumeAll(c *cli.Context) error {
	if c.Args().Present() {
		return usagef(c, "give an ID or --all, not both")
	}
	paths, err := config.Locate()
	if err != nil {
		return err
	}
	records, listErr := flow.List(paths)
	return untilStopped(c, func(ctx context.Context) error {
		code := reportError(c.App.ErrWriter, listErr)
		for _, r := range slices.Backward(records) {
			if due := r.State == flow.Interrupted || isApproved(r); !due || ctx.Err() != nil {
				continue
			}
			err := resumeFlow(ctx, c, r, false)
			if errors.Is(err, flow.ErrRunning) { // another cron job took it first
				continue
			}
			if got := reportError(c.App.ErrWriter, err); got != 0 && code != exitFailed {
				code = got
			}
		}
		return exitCode(code)
	})
}
