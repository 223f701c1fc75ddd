package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/agent"
	"sbx/internal/config"
	"sbx/internal/rules"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
)

func allowCommand() *cli.Command {
	return &cli.Command{
		Name:        "allow",
		Usage:       "show and change the hosts that sandboxes may reach",
		Description: "A change is in force at once, also in running sandboxes.\n\nExample: sbx allow add docs.python.org --ttl 2h",
		Subcommands: []*cli.Command{{
			Name:      "add",
			Usage:     "allow hosts or presets, or update their entries",
			ArgsUsage: "RULE|@PRESET...",
			Description: "A rule is example.com (ports 80 and 443), '*.example.com' (the names below it),\n" +
				"example.com:22, 'example.com:*', an address or a range of addresses.\n" +
				"With --methods or --paths it allows only those HTTP requests. In a path, a last\n" +
				"segment of * covers everything below, and any other * stays within its segment.\n\n" +
				"Examples:\n  sbx allow add docs.python.org --ttl 2h\n  sbx allow add @pypi github.com:22\n" +
				"  sbx allow add api.github.com --methods GET,HEAD --paths '/repos/me/*'",
			Flags: append(entryFlags(),
				&cli.BoolFlag{Name: "private", Usage: "let the name resolve to a private address", DisableDefaultText: true},
				&cli.BoolFlag{Name: "pin", Usage: "keep sbx tighten from changing the entry", DisableDefaultText: true}),
			Action: withList(func(c *cli.Context, paths config.Paths) error { return addEntries(c, paths, allowRules) }),
		}, {
			Name:        "remove",
			Usage:       "remove allow rules or presets, and close their connections",
			ArgsUsage:   "RULE|@PRESET...",
			Description: removalHelp + "Example: sbx allow remove docs.python.org @pypi",
			Flags:       append(requestFlags(), editedListFlag()),
			Action:      withList(func(c *cli.Context, paths config.Paths) error { return removeEntries(c, paths, allowRules) }),
		}, allowListCommand(withPaths(listRules)), {
			Name:        "prune",
			Usage:       "remove the entries that have expired",
			Description: "Example: sbx allow prune --list research",
			Flags:       []cli.Flag{editedListFlag()},
			Action:      withList(pruneEntries),
		}, importCommand(), exportCommand(), historyCommand(), allowUndoCommand()},
	}
}

func allowListCommand(action cli.ActionFunc) *cli.Command {
	return &cli.Command{
		Name:        "list",
		Usage:       "show every rule in force, with its origin and the time it has left",
		Description: "Examples:\n  sbx allow list\n  sbx allow list --list @github",
		Flags:       append(sourceFlags(), jsonFlag()),
		Action:      action,
	}
}

func listRules(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "there is an argument too many: %q; --list names a list", c.Args().First())
	}
	set, err := chosenRules(c, paths)
	if err != nil {
		return err
	}
	now, all := time.Now(), set.Rules()
	live := slices.DeleteFunc(set.Rules(), func(r allowlists.Rule) bool { return r.Expired(now) })
	if err := printRuleList(c, live, now); err != nil || c.Bool("json") {
		return err
	}
	if len(live) == 0 {
		notice(c, "no rule is in force, so every host is denied; start with `sbx allow add HOST`")
	}
	if expired := len(all) - len(live); expired > 0 {
		notice(c, "not shown: %s, which `sbx allow prune` removes", units.Count(expired, "expired rule"))
	}
	notice(c, "`sbx run` adds the preset of the agent that it starts: %s", strings.Join(agentPresets(), ", "))
	return nil
}

// printRuleList prints nothing for no rules.
func printRuleList(c *cli.Context, live []allowlists.Rule, now time.Time) error {
	if !c.Bool("json") && len(live) > 0 {
		return printRules(c, live, now)
	}
	for _, r := range live {
		if err := printJSON(c.App.Writer, rules.JSON(&r)); err != nil {
			return err
		}
	}
	return nil
}

func printRules(c *cli.Context, live []allowlists.Rule, now time.Time) error {
	t := table.New(c.App.Writer, "ACTION", "RULE", "ORIGIN", "EXPIRES", "NOTE")
	for _, r := range live {
		expires, note := "never", r.Reason
		if !r.Expires.IsZero() {
			expires = "in " + units.Duration(r.Expires.Sub(now))
		}
		if r.Private {
			note = strings.TrimSuffix("private; "+note, "; ")
		}
		if r.Pinned {
			note = strings.TrimSuffix("pinned; "+note, "; ")
		}
		t.Row(rules.Action(r), r.Scope(), r.Origin.String(), expires, note)
	}
	return t.Flush()
}

func agentPresets() (names []string) {
	for _, name := range allowlists.Presets() {
		if _, ok := agent.Recognise(name); ok {
			names = append(names, "@"+name)
		}
	}
	return names
}
