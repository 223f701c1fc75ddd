package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/last"
)

// notForFlows are the flags of `sbx run` that a flow's file sets for each stage.
var notForFlows = []string{"stage", "inbox", "publish", "name", "timeout"}

func flowRunCommand() *cli.Command {
	flags := []cli.Flag{
		&cli.StringFlag{Name: "branch", Aliases: []string{"b"}, Usage: "deliver the work as the branch `NAME`"},
		&cli.StringFlag{Name: "model", Aliases: []string{"m"}, Usage: "use `MODEL` in the stages that name none"},
		&cli.BoolFlag{Name: "data-may-leave", Usage: "let a remote model, or --on, take the data room off this machine", DisableDefaultText: true},
		jsonFlag(),
	}
	for _, f := range profileFlags("setup", "agent", "prompt-file") {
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
		Action: withPaths(startFlow),
	}
}

func startFlow(c *cli.Context, paths config.Paths) error {
	var started flow.ID
	defer func() {
		if err := last.NoteFlowStart(paths, started); err != nil {
			printError(c.App.ErrWriter, err)
		}
	}()
	if err := checkFlowRunArgs(c); err != nil {
		return err
	}
	flags, err := givenProfileFlags(c, paths)
	if err != nil {
		return err
	}
	options := flow.Options{
		Flow: c.Args().Get(0), Goal: c.Args().Get(1), Flags: flags,
		Branch: c.String("branch"), Model: c.String("model"), DataMayLeave: c.Bool("data-may-leave"),
	}
	return untilStopped(c, func(ctx context.Context) error {
		r, err := newFlowRunner(c, paths, attended()).Start(ctx, options)
		if started = r.ID; started != "" && ctx.Err() == nil {
			defer pruneIfDue(c, paths, 0)
		}
		return printFlowResult(c, r, err)
	})
}

func checkFlowRunArgs(c *cli.Context) error {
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
		Action: resumeFlows,
	}
}

func resumeFlows(c *cli.Context) error {
	if c.Bool("all") {
		return withPaths(resumeDueFlows)(c)
	}
	return onFlow(flow.Last, last.ToChange, resumeFlow)(c)
}

func resumeFlow(c *cli.Context, paths config.Paths, r flow.Record) error {
	return untilStopped(c, func(ctx context.Context) error {
		r, err := newFlowRunner(c, paths, attended()).Resume(ctx, r.ID)
		return printFlowResult(c, r, err)
	})
}

// resumeDueFlows exits with 1 if any flow failed, or else with 4 if any waits.
func resumeDueFlows(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "give an ID or --all, not both")
	}
	due, listErr := flow.Due(paths)
	return untilStopped(c, func(ctx context.Context) error {
		code := reportError(c.App.ErrWriter, listErr)
		for _, r := range due {
			if ctx.Err() != nil {
				break
			}
			r, err := newFlowRunner(c, paths, false).Resume(ctx, r.ID)
			if errors.Is(err, flow.ErrRunning) { // another cron job took it first
				continue
			}
			if got := reportError(c.App.ErrWriter, printFlowResult(c, r, err)); got != 0 && code != exitFailed {
				code = got
			}
		}
		return exitCode(code)
	})
}
