package cli

import (
	"errors"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/agent/headless"
	"sbx/internal/config"
	"sbx/internal/fork"
)

// notForForks are the flags of `sbx run` that need one project, or one sandbox.
var notForForks = []string{"dir", "stage", "inbox", "publish"}

func forkFlags() []cli.Flag {
	flags := []cli.Flag{
		&cli.StringSliceFlag{Name: "prompt", Aliases: []string{"p"}, KeepSpace: true, Usage: "the task, as `TEXT` or a file's name; several are shared out among the forks"},
		&cli.StringFlag{Name: "forks", Aliases: []string{"f"}, Usage: "run `N` forks, from 1 to 1000 (default: one for each prompt and model)"},
		&cli.StringFlag{Name: "branch", Aliases: []string{"b"}, Usage: "call the branches `NAME` or NAME-1, NAME-2...; start from NAME if it exists"},
		&cli.StringSliceFlag{Name: "model", Aliases: []string{"m"}, Usage: "use `MODEL`: opus, sonnet (the default), haiku or an ID; several are shared out"},
		&cli.StringFlag{Name: "max-turns", Aliases: []string{"t"}, Usage: "stop each agent after `N` turns (default: 100)"},
		&cli.StringFlag{Name: "parallel", Usage: "run at most `N` forks at once (default: what memory allows)"},
		&cli.StringFlag{Name: "budget", Usage: "stop each fork once it has spent `USD`"},
		&cli.StringFlag{Name: "total-budget", Usage: "let all the forks together spend `USD`"},
		&cli.StringFlag{Name: "check", Usage: "run the shell `COMMAND` on each result in a sandbox, and rank the forks"},
		&cli.BoolFlag{Name: "push", Usage: "push the branches, from the host", DisableDefaultText: true},
		&cli.BoolFlag{Name: "pr", Usage: "push, and open pull requests with GITHUB_TOKEN", DisableDefaultText: true},
		&cli.BoolFlag{Name: "open", Usage: "open the logs in $VISUAL or $EDITOR", DisableDefaultText: true},
		jsonFlag(),
	}
	for _, f := range profileFlags("prompt-file") {
		switch name := f.Names()[0]; {
		case slices.Contains(notForForks, name):
			f = &cli.GenericFlag{Name: name, Hidden: true, Value: new(choice)}
		case name == "agent":
			f = &cli.StringFlag{Name: name, Usage: "`AGENT` is claude (the default) or codex; with a command, the agent that it starts"}
		case name == "timeout":
			f = &cli.StringFlag{Name: name, Usage: "stop each fork after `DURATION`"}
		case name == "fail-on-deny":
			f = &cli.BoolFlag{Name: name, Usage: "count a fork as failed if a request was denied", DisableDefaultText: true}
		}
		flags = append(flags, f)
	}
	return flags
}

// forkOptions reads the command line. fork.Prepare checks the values.
func forkOptions(c *cli.Context, paths config.Paths) (fork.Options, error) {
	o := fork.Options{
		Branch: c.String("branch"), Prompts: c.StringSlice("prompt"), Check: c.String("check"),
		Push: c.Bool("push") || c.Bool("pr"), PullRequests: c.Bool("pr"),
	}
	for _, models := range c.StringSlice("model") {
		for model := range strings.SplitSeq(models, ",") {
			o.Models = append(o.Models, strings.TrimSpace(model))
		}
	}
	var err error
	if err = checkForkFlags(c); err != nil {
		return o, err
	}
	if o.Repo, o.Command, err = forkOperands(c); err != nil {
		return o, err
	}
	if c.IsSet("agent") && o.Command == nil {
		if o.Agent, err = headless.ParseAgent(c.String("agent")); err != nil {
			return o, usagef(c, "--agent: %w", err)
		}
	}
	if err = errors.Join(
		readCount(c, "forks", &o.Forks), readCount(c, "parallel", &o.Parallel), readCount(c, "max-turns", &o.MaxTurns),
		readDollars(c, "budget", &o.Budget), readDollars(c, "total-budget", &o.TotalBudget),
	); err != nil {
		return o, err
	}
	o.Job.Environ = os.Environ()
	o.Job.Settings, err = forkSettings(c, paths, o.Repo)
	return o, err
}

func checkForkFlags(c *cli.Context) error {
	for _, name := range notForForks {
		if c.IsSet(name) {
			return usagef(c, "--%s is for `sbx run`: each fork has its own checkout and ports", name)
		}
	}
	// An unset shell variable must not turn a check or a name off.
	for _, name := range []string{"branch", "check"} {
		if c.IsSet(name) && strings.TrimSpace(c.String(name)) == "" {
			return usagef(c, "--%s is empty", name)
		}
	}
	return nil
}

func forkOperands(c *cli.Context) (repo string, command []string, err error) {
	operands := c.Args().Slice()
	if i := slices.Index(operands, "--"); i >= 0 {
		operands, command = operands[:i], operands[i+1:]
	}
	switch prompted := c.IsSet("prompt"); {
	case len(operands) == 0 || operands[0] == "":
		return "", nil, usagef(c, "name a repository: a path, such as \".\", or a URL")
	case len(operands) > 1:
		return "", nil, usagef(c, "%q is one argument too many; a prompt goes in quotes after --prompt, and a command after --", operands[1])
	case prompted && len(command) > 0:
		return "", nil, usagef(c, "give --prompt or a command after --, not both")
	case !prompted && len(command) == 0:
		return "", nil, usagef(c, "there is nothing to do in %q; give --prompt, or a command after --", operands[0])
	}
	return operands[0], command, nil
}

func readCount(c *cli.Context, flag string, n *int) (err error) {
	if !c.IsSet(flag) {
		return nil
	}
	if *n, err = strconv.Atoi(c.String(flag)); err != nil || *n < 1 {
		return usagef(c, "--%s: %q is not a whole number of 1 or more", flag, c.String(flag))
	}
	return nil
}

func readDollars(c *cli.Context, flag string, amount *headless.USD) error {
	if !c.IsSet(flag) {
		return nil
	}
	n, err := strconv.ParseFloat(strings.TrimPrefix(c.String(flag), "$"), 64)
	if err != nil || n <= 0 || math.IsNaN(n) || math.IsInf(n, 0) {
		return usagef(c, "--%s: %q is not an amount of dollars above 0, such as 2.50", flag, c.String(flag))
	}
	*amount = headless.USD(n)
	return nil
}

// forkSettings takes a project's settings from repo, never from the working
// directory. A URL has none.
func forkSettings(c *cli.Context, paths config.Paths, repo string) (config.Settings, error) {
	_, err := os.Stat(paths.Expand(repo))
	return resolveSettings(c, paths, config.Selection{Project: repo, NoProject: err != nil})
}
