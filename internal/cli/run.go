package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/doctor"
	"sbx/internal/run"
	"sbx/internal/trust"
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

// noticeWeakenings names the settings that give up some protection.
func noticeWeakenings(c *cli.Context, p config.Profile) {
	if p.Mode == config.Learn {
		notice(c, "--mode learn lets the command reach every public host that no rule denies")
	}
	if p.ExposeCredentials {
		notice(c, "--expose-credentials puts the agent's real key or token inside")
	}
	if p.ForeignCredentials {
		notice(c, "--foreign-credentials lets the command use other people's accounts on a secret's hosts")
	}
	if p.Nested {
		notice(c, "--nested is weaker: Landlock does not guard files, and protected and hidden paths can be renamed")
	}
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
	var err error
	if job.Paths, err = config.Locate(); err != nil {
		return job, err
	}
	if job.Settings, err = config.Load(job.Paths.File()); err != nil {
		return job, err
	}
	if job.Profile, err = profileFromFlags(c, job.Paths, job.Settings); err != nil {
		return job, err
	}
	return job, checkPlanFlags(c, job)
}

// profileFlags returns --profile, and a flag for each key of a profile.
func profileFlags() []cli.Flag {
	flags := []cli.Flag{&cli.StringFlag{Name: "profile", Usage: "start from the profile `NAME` in config.toml"}}
	for _, o := range config.Options() {
		switch o.Arity {
		case config.One:
			flags = append(flags, &cli.StringFlag{Name: o.Name, Usage: o.Usage})
		case config.Many:
			flags = append(flags, &cli.StringSliceFlag{Name: o.Name, Usage: o.Usage, KeepSpace: true})
		case config.Switch:
			flags = append(flags, &cli.BoolFlag{Name: o.Name, Usage: o.Usage, DisableDefaultText: true})
		case config.Choice:
			flags = append(flags, newChoiceFlag(o.Name, o.Usage))
		}
	}
	return flags
}

func profileFromFlags(c *cli.Context, paths config.Paths, settings *config.Config) (config.Profile, error) {
	profile, err := flaggedProfile(c, paths, settings)
	if err != nil {
		return profile, err
	}
	return trust.Apply(paths, profile.Dir, profile)
}

// flaggedProfile returns the chosen profile with the flags, and nothing of a project's.
func flaggedProfile(c *cli.Context, paths config.Paths, settings *config.Config) (config.Profile, error) {
	flags, err := givenProfileFlags(c, paths)
	if err != nil {
		return config.Profile{}, err
	}
	return profileWith(settings, flags)
}

// profileName keeps --profile "$UNSET" from meaning the default profile.
func profileName(c *cli.Context) (string, error) {
	name := c.String("profile")
	if name == "" && slices.Contains(c.FlagNames(), "profile") {
		return "", usagef(c, "--profile: the value is empty")
	}
	return name, nil
}

// givenProfileFlags returns the profile's flags as --NAME=VALUE, with paths that
// hold in any working directory.
func givenProfileFlags(c *cli.Context, paths config.Paths) (flags []string, err error) {
	if name, err := profileName(c); err != nil {
		return nil, err
	} else if name != "" {
		flags = append(flags, "--profile="+name)
	}
	given := c.FlagNames() // IsSet would run a regexp over every flag's name each time
	for _, o := range config.Options() {
		if !slices.Contains(given, o.Name) {
			continue
		}
		for _, value := range flagValues(c, o) {
			if o.Path && value != "" {
				if value, err = filepath.Abs(paths.Expand(value)); err != nil {
					return nil, fmt.Errorf("--%s: %w", o.Name, err)
				}
			}
			flags = append(flags, "--"+o.Name+"="+value)
		}
	}
	return flags, nil
}

// profileWith returns the profile that the result of givenProfileFlags describes.
func profileWith(settings *config.Config, flags []string) (config.Profile, error) {
	values := map[string][]string{}
	for _, flag := range flags {
		name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		values[name] = append(values[name], value)
	}
	profile, _ := settings.Profile(cmp.Or(values["profile"]...)) // the project may have it
	if values["list"] != nil {
		profile.Lists = nil // naming a narrower list must narrow
	}
	for _, o := range config.Options() {
		for _, value := range values[o.Name] {
			if err := o.Set(&profile, value, allowlists.Origin{List: "--" + o.Name}); err != nil {
				return profile, fmt.Errorf("--%s: %w", o.Name, err)
			}
		}
	}
	return profile, nil
}

func flagValues(c *cli.Context, o config.Option) []string {
	switch {
	case !c.IsSet(o.Name):
		return nil
	case o.Arity == config.Many:
		return c.StringSlice(o.Name)
	case o.Arity == config.Switch:
		return []string{strconv.FormatBool(c.Bool(o.Name))}
	}
	return []string{c.String(o.Name)}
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
