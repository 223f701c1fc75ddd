package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/doctor"
	"sbx/internal/guest"
	"sbx/internal/hint"
	"sbx/internal/inside"
	"sbx/internal/job"
	"sbx/internal/rules"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// This file has the commands as they are inside a sandbox, where sbx has no config
// and no log of the user's, and asks the sbx outside.

// GuestMain is Main for a program that is only ever a guest, or inside a sandbox.
func GuestMain(args []string, stdout, stderr io.Writer) int { return runInside(args, stdout, stderr) }

func isGuest(args []string) bool { return len(args) > 1 && args[1] == wire.Command }

// runInside has only the commands that can tell the truth in a sandbox.
func runInside(args []string, stdout, stderr io.Writer, more ...*cli.Command) int {
	switch {
	case isGuest(args) && len(args) > 2 && args[2] == probeMode:
		return reportError(stderr, doctor.Probe(os.Stdin, stdout))
	case isGuest(args):
		return reportError(stderr, guest.Main(args[2:], doctor.Explain))
	case len(args) > 2 && args[1] == inside.StartCommand:
		return reportError(stderr, startAgent(args[2], args[3:]))
	}
	allow := &cli.Command{
		Name: "allow", Usage: "`sbx allow list` shows the hosts that this sandbox may reach",
		Subcommands: []*cli.Command{withoutSourceExamples(allowListCommand(listInside))}, Action: refuseInside,
	}
	commands := append(group("Inside a sandbox", withoutSourceExamples(checkCommand(checkInside)), allow, requestCommand(requestHost)), more...)
	return runApp(newApp(commands, refuseInside), args, stdout, stderr)
}

// withoutSourceExamples drops the examples that rulesInside would refuse.
func withoutSourceExamples(c *cli.Command) *cli.Command {
	c.Description = strings.Join(slices.DeleteFunc(strings.Split(c.Description, "\n"), func(line string) bool {
		return strings.Contains(line, " --list ") || strings.Contains(line, " --profile ")
	}), "\n")
	return c
}

func requestCommand(action cli.ActionFunc) *cli.Command {
	return &cli.Command{
		Name:        "request",
		Usage:       "inside a sandbox, tell the user that a host is needed, and why",
		ArgsUsage:   "HOST[:PORT]|URL",
		Description: "It grants nothing. The report shows the reason beside the host.\n\nExample: sbx request docs.python.org --reason \"to look up asyncio\"",
		Flags:       []cli.Flag{&cli.StringFlag{Name: "reason", Usage: fmt.Sprintf("why, as `TEXT` of up to %d characters", audit.MaxReason)}},
		Action:      action,
	}
}

func refuseRequest(*cli.Context) error {
	return hint.With(errors.New("`sbx request` is for a command inside a sandbox"), "out here, `sbx allow add HOST` allows a host")
}

func refuseInside(c *cli.Context) error {
	if !c.Args().Present() {
		return chooseCommand(c)
	}
	name := c.Command.HelpName + " " + c.Args().First()
	err := hint.With(fmt.Errorf("`%s` does not work inside a sandbox, which can neither see nor change the user's rules and records", name),
		"here you have `sbx check HOST`, `sbx allow list` and `sbx request HOST --reason TEXT`")
	if name == "sbx run" {
		return exitError{job.ExitFailed, err}
	}
	return err
}

func rulesInside(c *cli.Context, about allowlists.Target) (inside.View, *allowlists.Set, error) {
	if c.IsSet("list") || c.IsSet("profile") {
		return inside.View{}, nil, usagef(c, "inside a sandbox there are only its own rules; leave out --list and --profile")
	}
	view, err := inside.Rules(about)
	if err != nil {
		return view, nil, err
	}
	set, err := view.Set()
	return view, set, err
}

func checkInside(c *cli.Context) error {
	q, err := checkQuestion(c)
	if err != nil {
		return err
	}
	view, set, err := rulesInside(c, q.Target)
	if err != nil {
		return err
	}
	now := time.Now()
	a, exception := view.Check(set, q, now)
	lines := explainCheck(a, now)
	if exception != "" {
		lines, a.Advice.Note = []string{fmt.Sprintf("%s is %s: %s", q.Target, a.Decision.Verdict, exception)}, exception
	}
	if !a.Decision.Allowed() && a.Decision.Reason != allowlists.ReasonDenied {
		a.Advice.Command = "sbx request " + printable.Word(q.Target.String()) + " --reason TEXT"
		lines = append(lines, "to ask for it: "+a.Advice.Command)
	}
	return printCheck(c, a, lines)
}

func listInside(c *cli.Context) error {
	if c.Args().Present() {
		return usagef(c, "there is an argument too many: %q", c.Args().First())
	}
	view, set, err := rulesInside(c, allowlists.Target{})
	if err != nil {
		return err
	}
	if err := printRuleList(c, set.Rules(), time.Now()); err != nil {
		return err
	}
	if view.More > 0 {
		notice(c, "not shown: %s; `sbx check HOST` knows them all", units.Count(view.More, "more rule"))
	}
	for _, port := range view.HostPorts {
		notice(c, "localhost:%d leads to the host's", port)
	}
	notice(c, "these are the rules of run %s; %s", view.Run, map[config.Mode]string{
		config.Enforce: "every other host is denied", config.Off: "it has no network",
		config.Learn: "other public hosts pass too", config.Ask: "the user is asked about other hosts",
	}[view.Mode])
	return nil
}

func requestHost(c *cli.Context) error {
	if c.NArg() != 1 || !c.IsSet("reason") {
		return usagef(c, "name one host, and say why with --reason")
	}
	target, err := allowlists.ParseTargetOrURL(c.Args().First())
	if err != nil {
		return usagef(c, "%w", err)
	}
	view, set, err := rulesInside(c, target)
	if err != nil {
		return err
	}
	switch a, _ := view.Check(set, rules.Question{Target: target}, time.Now()); {
	case a.Decision.Allowed() && a.Limits == nil:
		sayf(c, "%s is allowed already, so there is nothing to ask for", target)
		return nil
	case a.Decision.Reason == allowlists.ReasonDenied:
		return hint.With(fmt.Errorf("the user has denied %s by a rule", target), "go on without it, and say in your last message what is left")
	}
	if err := inside.Request(target, c.String("reason")); err != nil {
		return err
	}
	sayf(c, "the user will see your request for %s; it grants nothing, so go on without the host", target)
	return nil
}

// startAgent ends as the agent did.
func startAgent(file string, args []string) error {
	status, err := inside.Start(file, args)
	switch {
	case err != nil:
		return exitError{job.ExitNotExecutable, err}
	case status.Signaled():
		term.DieIfInterrupted(status.Signal())
		return exitCode(128 + int(status.Signal()))
	}
	return exitCode(status.ExitStatus())
}
