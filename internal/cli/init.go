package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/rules"
	"sbx/internal/rules/advice"
	"sbx/internal/sandbox"
	"sbx/internal/scaffold"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
	"sbx/internal/toolconfig"
)

func initCommand() *cli.Command {
	return &cli.Command{
		Name:      "init",
		Usage:     "give a project a list and a profile of its own, or print a crontab line",
		ArgsUsage: "[--cron -- COMMAND [ARGUMENT...]]",
		Description: "The project's manifests and git remotes choose presets. A list that exists only gains\n" +
			"what it lacks. With --list the folder is not bound to it, and --cron only makes cron.env.\n\n" +
			"Examples:\n  sbx init\n  sbx init --cron --schedule '0 3 * * 1-5' -- claude -p \"update the dependencies\" --dangerously-skip-permissions",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "dir", Usage: "use `DIR` as the project, in place of the working directory"},
			editedListFlag(),
			&cli.BoolFlag{Name: "cron", Usage: "print a crontab line that runs the command in the project", DisableDefaultText: true},
			&cli.StringFlag{Name: "schedule", Value: "0 2 * * *", Usage: "with --cron, run at the times of `SPEC`"},
			&cli.StringFlag{Name: "timeout", Value: "4h", Usage: "with --cron, stop each run after `DURATION`"},
			&cli.StringFlag{Name: "retry", Value: "5h", Usage: "with --cron, wait up to `DURATION` for usage limits to end"},
			&cli.StringFlag{Name: "agent", Usage: "with --cron, the `NAME` of the agent that the command starts"},
			&cli.StringFlag{Name: "prompt-file", Aliases: []string{"prompt"}, Usage: "with --cron, read the task from `FILE` at each start"},
		},
		Action: withPaths(initAction),
	}
}

func initAction(c *cli.Context, paths config.Paths) error {
	dir := paths.Expand(cmp.Or(c.String("dir"), "."))
	switch {
	case c.Bool("cron"):
		return printCron(c, paths, dir)
	case c.Args().Present() || slices.ContainsFunc([]string{"schedule", "timeout", "retry", "agent", "prompt-file"}, c.IsSet):
		return usagef(c, "a command, --schedule, --timeout, --retry, --agent and --prompt-file go with --cron; --dir names the project")
	}
	return initList(c, paths, dir)
}

func initList(c *cli.Context, paths config.Paths, dir string) error {
	registries, err := sandbox.Registries(paths, dir, os.Environ())
	if err != nil {
		return err
	}
	var done scaffold.Initialized
	makeList := func(name string) (err error) {
		done, err = scaffold.Init(rules.Editor{Paths: paths, Command: "sbx init"}, name, dir, registries)
		implyList(c, name)
		return err
	}
	var binding config.Binding
	var isNew bool
	if c.IsSet("list") || paths.HoldsHome(config.RealPath(dir)) {
		err = makeList(cmp.Or(editedList(c), allowlists.DefaultList))
	} else {
		binding, isNew, err = config.Bind(paths, dir, makeList)
	}
	if err != nil {
		return err
	}
	list := editedList(c)
	// Where the command was typed, the list needs no name.
	here, _ := config.FindBinding(paths, ".")
	named := advice.List{Name: list, Implied: list == cmp.Or(here.List, allowlists.DefaultList)}
	printWarnings(c, done.Warnings)
	file := filepath.Join(paths.Lists(), list+".toml")
	lines := []string{file + " needs no change"}
	if done.WasEmpty {
		lines[0] = "wrote " + file
	} else if len(done.Added) > 0 {
		lines[0] = fmt.Sprintf("added %s to %s", units.Count(len(done.Added), "preset"), file)
	}
	lines = append(lines, describeNeeds(named, done.Needs, done.Added)...)
	for _, r := range done.Registries {
		lines = append(lines, describeRegistry(named, r))
	}
	if isNew {
		lines = append(lines, fmt.Sprintf("added [profile.%s] to %s: runs in %s use it and that list, with the default ones", binding.Profile, paths.File(), binding.Folder))
	}
	if binding.List != "" {
		lines = append(lines, describeShared(paths, done.Needs)...)
	}
	for _, line := range append(lines, "next: "+printable.Command(firstRun(c, dir))) {
		fmt.Fprintln(c.App.Writer, printable.Line(line))
	}
	rulesAfterEdit(c, paths)
	return nil
}

func describeNeeds(list advice.List, needs []scaffold.Need, added []string) (lines []string) {
	for _, n := range needs {
		line := fmt.Sprintf("  @%s, for %s", n.Preset, n.Evidence)
		if !slices.Contains(added, n.Preset) {
			line += ", is allowed already"
		}
		if n.SSH != "" {
			line += "; a remote uses SSH, which needs `" + printable.Command(list.With("sbx", "allow", "add", n.SSH)) + "`, and that allows a push to any repository"
		}
		if lines = append(lines, line); n.Push != nil {
			lines = append(lines, "    to push to this repository alone: "+printable.Command(list.With(slices.Concat([]string{"sbx", "allow", "add"}, n.Push)...)))
		}
	}
	if len(needs) == 0 {
		return []string{"  found no manifest or git remote that calls for a preset; `sbx run --mode learn` finds out what the work needs"}
	}
	return lines
}

// describeShared names the presets that the project gets from the default list, with no need of them.
func describeShared(paths config.Paths, needs []scaffold.Need) []string {
	shared, _ := rules.LoadList(paths, allowlists.DefaultList) // rulesAfterEdit reports that
	presets := slices.DeleteFunc(shared.Lists(), func(name string) bool {
		return !strings.HasPrefix(name, "@") || slices.ContainsFunc(needs, func(n scaffold.Need) bool { return "@"+n.Preset == name })
	})
	if len(presets) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("default.toml allows %s here too; once each project has its own list, `sbx allow remove @NAME --list default` ends that", strings.Join(presets, ", "))}
}

func describeRegistry(list advice.List, r toolconfig.Registry) string {
	next := printable.Command(list.With("sbx", "allow", "add", r.Host))
	if target, err := allowlists.ParseTarget(r.Host, 443); err == nil && target.Local() {
		next = fmt.Sprint("sbx run --host-port ", target.Port())
	}
	return fmt.Sprintf("  %s, your registry in %s, is not allowed; it needs `%s`", r.Host, r.Source, next)
}

func firstRun(c *cli.Context, dir string) []string {
	args := []string{"sbx", "run"}
	if c.IsSet("list") && editedList(c) != allowlists.DefaultList {
		args = append(args, "--list", editedList(c))
	}
	if c.IsSet("dir") {
		args = append(args, "--dir", dir)
	}
	return append(args, "--", "claude", "-p", "fix the failing tests", "--dangerously-skip-permissions")
}

func printCron(c *cli.Context, paths config.Paths, dir string) error {
	opts := scaffold.CronOptions{
		Paths: paths, Program: os.Args[0], Dir: dir,
		Schedule: c.String("schedule"), Timeout: c.String("timeout"), Command: c.Args().Slice(),
		Retry: c.String("retry"), Agent: c.String("agent"), PromptFile: c.String("prompt-file"),
	}
	if _, err := units.ParseDuration(opts.Retry); opts.Retry == "0" {
		opts.Retry = ""
	} else if err != nil {
		return usagef(c, "--retry: %w", err)
	}
	if err := scaffold.CheckSchedule(opts.Schedule); err != nil {
		return usagef(c, "--schedule: %w", err)
	}
	if _, err := units.ParseDuration(opts.Timeout); err != nil {
		return usagef(c, "--timeout: %w", err)
	}
	if c.IsSet("list") {
		opts.List = editedList(c)
		if _, err := rules.LoadList(paths, opts.List); err != nil {
			return err
		}
	}
	line, notes, err := scaffold.Cron(opts)
	if err != nil {
		return err
	}
	noticeEach(c, append(notes, "add the line with `crontab -e`"))
	_, err = fmt.Fprintln(c.App.Writer, line)
	return err
}
