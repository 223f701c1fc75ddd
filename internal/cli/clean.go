package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/clean"
	"sbx/internal/config"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
)

func cleanCommand() *cli.Command {
	return &cli.Command{
		Name:  "clean",
		Usage: "show what sbx keeps on the disk, and free what is old",
		Description: "It frees the snapshots, output, plan backups, forks and flows that are past the limits of [keep] in\n" +
			"config.toml, the homes of deleted projects, and what killed runs have left in other places.\n" +
			"What waits for you, or is the only copy of some work, always stays.\n\n" +
			"Examples:\n  sbx clean --dry-run\n  sbx clean --older-than 0",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "dry-run", Aliases: []string{"n"}, Usage: "only show it", DisableDefaultText: true},
			&cli.StringFlag{Name: "older-than", Usage: "free what ended `DURATION` ago, or with 0 all that may go"},
			jsonFlag(),
		},
		Action: withPaths(cleanState),
	}
}

// olderThan returns nil if --older-than is not given.
func olderThan(c *cli.Context) (*time.Duration, error) {
	if !c.IsSet("older-than") {
		return nil, nil // the settings apply
	} else if c.String("older-than") == "0" {
		return new(time.Duration), nil
	}
	age, err := units.ParseDuration(c.String("older-than"))
	if err != nil {
		return nil, usagef(c, "--older-than: %w", err)
	}
	return &age, nil
}

func cleanState(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "unexpected argument %q", c.Args().First())
	}
	age, err := olderThan(c)
	if err != nil {
		return err
	}
	settings, err := config.Load(paths.File())
	if err != nil {
		return err
	}
	cleaner := &clean.Cleaner{Paths: paths, Config: settings, OlderThan: age, Asked: true, Notice: func(text string) { notice(c, "%s", text) }}
	items, err := cleaner.Survey()
	if !c.Bool("dry-run") {
		ctx, stop := untilSignal(c)
		defer stop()
		err = errors.Join(err, cleaner.Free(ctx, items))
	}
	return errors.Join(err, cleaner.Close(), printCleaned(c, sumByProject(items), age == nil))
}

// A cleanRow is the items of one kind and project.
type cleanRow struct {
	Kind      clean.Kind `json:"kind"`
	Project   string     `json:"project"`
	Count     int        `json:"count"`
	Bytes     int64      `json:"bytes"`
	Freed     int        `json:"freed"`
	FreedSize int64      `json:"freed_bytes"`
	Needed    []string   `json:"needed"`

	freeable int64 // what --older-than 0 would add
}

func sumByProject(items []*clean.Item) (rows []*cleanRow) {
	for _, item := range items {
		i := slices.IndexFunc(rows, func(r *cleanRow) bool { return r.Kind == item.Kind && r.Project == item.Project })
		if i < 0 {
			i, rows = len(rows), append(rows, &cleanRow{Kind: item.Kind, Project: item.Project, Needed: []string{}})
		}
		r := rows[i]
		r.Count, r.Bytes = r.Count+1, r.Bytes+item.Size
		switch {
		case item.Due:
			r.Freed, r.FreedSize = r.Freed+1, r.FreedSize+item.Size
		case item.Needed == "":
			r.freeable += item.Size
		case !slices.Contains(r.Needed, item.Needed):
			r.Needed = append(r.Needed, item.Needed)
		}
	}
	return rows
}

func printCleaned(c *cli.Context, rows []*cleanRow, byLimits bool) error {
	if c.Bool("json") {
		for _, r := range rows {
			if err := printJSON(c.App.Writer, r); err != nil {
				return err
			}
		}
		return nil
	}
	if len(rows) == 0 {
		notice(c, "there is nothing to clean")
		return nil
	}
	heading, verb := "FREED", "freed"
	if c.Bool("dry-run") {
		heading, verb = "TO FREE", "would free"
	}
	var total cleanRow
	t := table.New(c.App.Writer, "KIND", "PROJECT", "COUNT", "SIZE", heading, "WHY SOME STAYS")
	for _, r := range rows {
		t.Row(string(r.Kind), cmp.Or(r.Project, "?"), strconv.Itoa(r.Count), units.Bytes(r.Bytes), units.Bytes(r.FreedSize), cmp.Or(strings.Join(r.Needed, "; "), "-"))
		total.Bytes, total.FreedSize, total.freeable = total.Bytes+r.Bytes, total.FreedSize+r.FreedSize, total.freeable+r.freeable
	}
	if err := t.Flush(); err != nil {
		return err
	}
	sayf(c, "%s %s of %s", verb, units.Bytes(total.FreedSize), units.Bytes(total.Bytes))
	if total.freeable > 0 && byLimits {
		notice(c, "hint: `sbx clean --older-than 0` frees %s more, and with it the means to undo runs and plans", units.Bytes(total.freeable))
	}
	return nil
}

// pruneIfDue follows each command that adds to sbx's state, and never fails it.
func pruneIfDue(c *cli.Context, paths config.Paths, added int64) {
	settings, err := config.Load(paths.File())
	if err != nil {
		return // the next command says so
	}
	cleaner := &clean.Cleaner{Paths: paths, Config: settings, Notice: func(text string) { notice(c, "%s", text) }}
	if err := cleaner.FreeIfDue(c.Context, added); err != nil {
		printError(c.App.ErrWriter, fmt.Errorf("cannot prune sbx's state: %w", err))
	}
}
