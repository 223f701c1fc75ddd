package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/rules"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// The values of the deny parameter, with which `sbx allow` and `sbx deny` share code.
const (
	allowRules = false
	denyRules  = true
)

func editedListFlag() cli.Flag {
	return &cli.GenericFlag{Name: "list", Value: new(once), Usage: "edit the allowlist `NAME`", DefaultText: "this folder's own, or else default"}
}

// withList makes an action of one that works on the editedList.
func withList(action func(*cli.Context, config.Paths) error) cli.ActionFunc {
	return withPaths(func(c *cli.Context, paths config.Paths) error {
		if err := chooseList(c, paths, "."); err != nil {
			return err
		}
		return action(c, paths)
	})
}

// chooseList makes the editedList that of the project in dir, unless --list names one.
func chooseList(c *cli.Context, paths config.Paths, dir string) error {
	if c.IsSet("list") {
		return nil
	}
	b, err := config.FindBinding(paths, dir)
	if err != nil {
		return hint.With(err, "until that is mended, sbx cannot tell which list is this folder's; name one with --list")
	} else if b.List != "" {
		notice(c, "%s.toml is the list of %s; --list default is for every project", b.List, b.Folder)
	}
	implyList(c, cmp.Or(b.List, allowlists.DefaultList))
	return nil
}

func implyList(c *cli.Context, name string) {
	if flag, ok := c.Generic("list").(*once); ok {
		flag.value = name
	}
}

func editedList(c *cli.Context) string { return strings.TrimSuffix(c.String("list"), ".toml") }

// confirmDenial asks at a terminal before a denial that stops an agent, and otherwise warns.
func confirmDenial(c *cli.Context, stopsAgent string) error {
	if stopsAgent == "" {
		return nil
	}
	if notice(c, "%s", stopsAgent); !term.IsTerminal(os.Stdin) || !term.IsTerminal(c.App.ErrWriter) {
		return nil
	}
	return confirm(c, "Deny it all the same?")
}

func entryFlags() []cli.Flag {
	return append(requestFlags(),
		&cli.StringFlag{Name: "ttl", Usage: "let the entry last for `DURATION`, such as 90s, 2h or 7d; one that lasts longer stays"},
		&cli.StringFlag{Name: "until", Usage: "let the entry expire at `TIME`, such as 2027-01-07 or \"2027-01-07 18:00\""},
		editedListFlag(),
		&cli.StringFlag{Name: "reason", Usage: "keep `TEXT` with the entry"},
	)
}

func requestFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "methods", Usage: "only requests with these `METHODS`, such as GET,HEAD"},
		&cli.StringSliceFlag{Name: "paths", Usage: "only requests for these `PATHS`, such as '/user,/repos/me/*'"},
	}
}

func parseRequestFlags(c *cli.Context) (allowlists.Requests, error) {
	items := func(flag string) (all []string) {
		for _, value := range c.StringSlice(flag) {
			all = append(all, strings.Split(value, ",")...)
		}
		return all
	}
	requests, err := allowlists.ParseRequests(items("methods"), items("paths"))
	if err != nil {
		return requests, usagef(c, "%w", err)
	}
	return requests, nil
}

// parseEntries reads all the arguments before anything is changed.
func parseEntries(c *cli.Context, deny bool) (entries []allowlists.Rule, presets, remarks []string, err error) {
	if !c.Args().Present() {
		return nil, nil, nil, usagef(c, "name at least one host")
	}
	requests, err := parseRequestFlags(c)
	if err != nil {
		return nil, nil, nil, err
	}
	for _, arg := range c.Args().Slice() {
		if preset, ok := strings.CutPrefix(arg, "@"); ok && !deny {
			if !requests.IsZero() {
				return nil, nil, nil, usagef(c, "%w", hint.With(errors.New("a preset takes no --methods or --paths"), "name its hosts"))
			}
			presets = append(presets, preset)
			continue
		}
		rule, said, err := allowlists.ParseRule(arg, deny, allowlists.Origin{})
		if err != nil {
			return nil, nil, nil, usagef(c, "%w", err)
		}
		rule.Requests = requests
		entries, remarks = append(entries, rule), append(remarks, said...)
	}
	return entries, presets, remarks, nil
}

func parseAddition(c *cli.Context, deny bool) (a rules.Addition, remarks []string, err error) {
	if a.Rules, a.Presets, remarks, err = parseEntries(c, deny); err != nil {
		return a, nil, err
	}
	if c.IsSet("ttl") && c.IsSet("until") {
		return a, nil, usagef(c, "give --ttl or --until, not both")
	}
	if a.TTL, err = parseTTL(c); err != nil {
		return a, nil, err
	}
	until, err := parseUntil(c)
	if err != nil {
		return a, nil, err
	}
	if len(a.Presets) > 0 && slices.ContainsFunc([]string{"ttl", "until", "reason", "private", "pin"}, c.IsSet) {
		return a, nil, usagef(c, "%w", hint.With(errors.New("a preset takes no --ttl, --until, --reason, --private or --pin"),
			fmt.Sprintf("for one run, use `sbx run --allow %s`; or add its hosts by name", printable.Word("@"+a.Presets[0]))))
	}
	a.Why = c.String("reason")
	for i := range a.Rules {
		r := &a.Rules[i]
		r.Expires, r.Reason, r.Private, r.Pinned = until, a.Why, c.Bool("private"), c.Bool("pin")
	}
	return a, remarks, nil
}

// parseTTL returns 0 without --ttl.
func parseTTL(c *cli.Context) (time.Duration, error) {
	if !c.IsSet("ttl") {
		return 0, nil
	}
	ttl, err := units.ParseDuration(c.String("ttl"))
	if err != nil {
		return 0, usagef(c, "--ttl: %w", err)
	}
	return ttl, nil
}

// parseUntil returns the zero time without --until.
func parseUntil(c *cli.Context) (time.Time, error) {
	if !c.IsSet("until") {
		return time.Time{}, nil
	}
	now := time.Now()
	until, err := units.ParseTime(c.String("until"), now)
	if err != nil {
		return until, usagef(c, "--until: %w", err)
	} else if !until.After(now) {
		return until, usagef(c, "--until: %s has passed", until.Format(time.RFC3339))
	}
	return until, nil
}
