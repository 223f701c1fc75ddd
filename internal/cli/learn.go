package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/last"
	"sbx/internal/rules"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
	"sbx/internal/tighten"
)

const learnWindow = "7d"

func learnCommand() *cli.Command {
	return &cli.Command{
		Name:  "learn",
		Usage: "propose the entries that runs in learn mode needed",
		Description: `Suspicious hosts are held back and shown apart. Nothing is written without --apply.

Example: sbx run --mode learn -- make test && sbx learn --run last --apply`,
		Flags: []cli.Flag{
			editedListFlag(),
			&cli.StringSliceFlag{Name: "run", Usage: "learn from the run `ID`, or \"last\"; may be repeated"},
			&cli.StringFlag{Name: "since", Usage: "learn from the requests since `DURATION` ago, or since a time", DefaultText: learnWindow + " without --run"},
			&cli.StringFlag{Name: "project", Usage: "learn only from runs in `DIR`"},
			applyFlag(),
			jsonFlag(),
		},
		Action: withPaths(learn),
	}
}

func learn(c *cli.Context, paths config.Paths) error {
	now := time.Now()
	scope, err := learnScope(c, now)
	if err != nil {
		return err
	}
	editor := rules.Editor{Paths: paths, Command: "sbx learn --apply"}
	a, err := proposeAdditions(c, paths, scope, now)
	if err != nil {
		return err
	}
	applied := c.Bool("apply") && len(a.Add) > 0
	if applied {
		result, err := a.Apply(editor)
		if err != nil {
			return err
		}
		printWarnings(c, result.Warnings)
		defer rulesAfterEdit(c, paths)
	}
	if c.Bool("json") {
		return printJSON(c.App.Writer, struct {
			*tighten.Additions
			Since   time.Time `json:"since,omitzero"`
			Applied bool      `json:"applied"`
		}{a, scope.Since, applied})
	}
	return printAdditions(c.App.Writer, a, scope, applied)
}

func learnScope(c *cli.Context, now time.Time) (scope audit.Scope, err error) {
	if c.Args().Present() {
		return scope, usagef(c, "unexpected argument %q; --run names a run", c.Args().First())
	}
	for _, id := range c.StringSlice("run") {
		scope.Runs = append(scope.Runs, audit.RunID(id))
	}
	if c.IsSet("since") {
		scope.Since, err = units.ParseSince(c.String("since"), now)
	} else if len(scope.Runs) == 0 {
		scope.Since, err = units.ParseSince(learnWindow, now)
	}
	if err != nil {
		return scope, usagef(c, "--since: %w", err)
	}
	if c.IsSet("project") {
		scope.Project, err = loggedProject(c.String("project"))
	}
	return scope, err
}

func proposeAdditions(c *cli.Context, paths config.Paths, scope audit.Scope, now time.Time) (*tighten.Additions, error) {
	db, err := openLog(c, paths)
	if err != nil {
		return nil, err
	}
	dir := cmp.Or(scope.Project, ".")
	if db != nil {
		defer db.Close()
		if i := slices.Index(scope.Runs, audit.Last); i >= 0 && c.Bool("apply") {
			if scope.Runs[i], err = last.Run(paths, db, audit.Last, scope.Project); err != nil {
				return nil, err
			}
		}
		if len(scope.Runs) > 0 && !c.IsSet("list") {
			if dir, err = projectOfRuns(c, paths, db, scope.Runs); err != nil {
				return nil, err
			}
		}
	}
	if err := chooseList(c, paths, dir); err != nil {
		return nil, err
	}
	return tighten.ProposeAdditions(db, paths, editedList(c), dir, scope, now)
}

// projectOfRuns returns the project of one of the runs, if all have the same list.
func projectOfRuns(c *cli.Context, paths config.Paths, db *audit.DB, ids []audit.RunID) (dir string, err error) {
	settings, _ := config.Load(paths.File()) // chooseList reports that
	for i, id := range ids {
		run, err := db.Run(id)
		if err != nil {
			return "", err
		}
		b := settings.BindingOfRun(paths, run.Profile, run.Project)
		if i > 0 && b.List != settings.BindingAt(paths, dir).List {
			return "", usagef(c, "the runs are of projects with different lists; learn from each by itself, or name one with --list")
		}
		dir = cmp.Or(b.Folder, run.Project, "/")
	}
	return dir, nil
}

func printAdditions(w io.Writer, a *tighten.Additions, scope audit.Scope, applied bool) error {
	where := ""
	if scope.Project != "" {
		where += " in " + printable.Word(scope.Project)
	}
	if !scope.Since.IsZero() {
		where += " since " + scope.Since.Format("2006-01-02 15:04")
	}
	t := table.New(w)
	if len(a.Runs) == 0 {
		t.Row("No run in learn mode" + where + ". Start one with `sbx run --mode learn -- COMMAND`.")
		return t.Flush()
	}
	t.Row(a.List + ".toml, to cover " + a.DescribeRuns() + where)
	for i, line := range a.Add {
		if i == 0 {
			t.Row()
		}
		t.Row("+ "+line.Entry, line.Why)
	}
	for i, held := range a.Held {
		if i == 0 {
			t.Row()
			t.Row("Held back:")
		}
		t.Row("  "+held.Entry, units.Count(held.Requests, "request"), held.Why)
		if held.Command != "" {
			t.Row("", "", held.Command)
		}
	}
	t.Row()
	if len(a.Add) == 0 {
		t.Row("Nothing to add.")
	} else {
		t.Row(closingLine(fmt.Sprintf("%d new", len(a.Add)), applied))
	}
	return t.Flush()
}
