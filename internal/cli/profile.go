package cli

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
)

// withPaths makes an action out of a function that needs to know where sbx's files are.
func withPaths(action func(*cli.Context, config.Paths) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		paths, err := config.Locate()
		if err != nil {
			return err
		}
		return action(c, paths)
	}
}

// profileFlags returns --profile, and a flag for each key of a profile but those of without.
func profileFlags(without ...string) []cli.Flag {
	flags := []cli.Flag{&cli.StringFlag{Name: "profile", Usage: "start from the profile `NAME` in config.toml"}}
	for _, o := range config.Options() {
		if slices.Contains(without, o.Name) {
			continue
		}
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

// resolveSettings resolves choice with the profileFlags on the command line.
func resolveSettings(c *cli.Context, paths config.Paths, choice config.Selection) (_ config.Settings, err error) {
	if choice.Flags, err = givenProfileFlags(c, paths); err != nil {
		return config.Settings{Paths: paths}, err
	}
	return config.Resolve(paths, choice)
}

// profileName keeps --profile "$UNSET" from meaning the default profile.
func profileName(c *cli.Context) (string, error) {
	name := c.String("profile")
	if name == "" && slices.Contains(c.FlagNames(), "profile") {
		return "", usagef(c, "--profile: the value is empty")
	}
	return name, nil
}

// givenProfileFlags returns the profileFlags on the command line, with absolute paths.
func givenProfileFlags(c *cli.Context, paths config.Paths) (flags config.Flags, err error) {
	if name, err := profileName(c); err != nil {
		return nil, err
	} else if name != "" {
		flags = flags.With("profile", name)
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
			flags = flags.With(o.Name, value)
		}
	}
	return flags, nil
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
	if p.NoSnapshot && c.Command.Name == "run" && p.Stage == "" && !p.Inbox {
		notice(c, "--snapshot=false: the project is not saved, so this run cannot be undone")
	}
	if p.Nested {
		notice(c, "--nested is weaker: Landlock does not guard files, and protected and hidden paths can be renamed")
	}
}
