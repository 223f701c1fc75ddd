package cli

import (
	"github.com/urfave/cli/v2"

	"sbx/internal/config"
)

func denyCommand() *cli.Command {
	return &cli.Command{
		Name:        "deny",
		Usage:       "refuse hosts, whatever allows them",
		Description: "A deny rule beats every allow rule. `sbx allow list` shows both kinds.\n\nExample: sbx deny add gist.github.com",
		Subcommands: []*cli.Command{{
			Name:      "add",
			Usage:     "deny hosts, and close their connections",
			ArgsUsage: "RULE...",
			Description: "A deny rule covers every port, unless it names one. With --methods or --paths it\n" +
				"denies only those HTTP requests, and whatever is not HTTP.\n\n" +
				"Examples:\n  sbx deny add gist.github.com --reason 'accepts uploads'\n  sbx deny add api.github.com --methods DELETE",
			Flags:  entryFlags(),
			Action: withList(func(c *cli.Context, paths config.Paths) error { return addEntries(c, paths, denyRules) }),
		}, {
			Name:        "remove",
			Usage:       "remove deny rules",
			ArgsUsage:   "RULE...",
			Description: removalHelp + "Example: sbx deny remove gist.github.com",
			Flags:       append(requestFlags(), editedListFlag()),
			Action:      withList(func(c *cli.Context, paths config.Paths) error { return removeEntries(c, paths, denyRules) }),
		}},
	}
}
