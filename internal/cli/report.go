package cli

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/notify"
	"sbx/internal/report"
	"sbx/internal/report/render"
	"sbx/internal/runs"
	"sbx/internal/text/units"
)

func reportCommand() *cli.Command {
	return &cli.Command{
		Name:  "report",
		Usage: "show what needs you: runs that went wrong, waiting work and denied hosts",
		Description: "`sbx review` takes the decisions, one key each.\n\n" +
			"Examples:\n  sbx report\n  sbx report --since 7d --project . --format markdown\n  sbx report --quiet --notify",
		Flags: append(reportScopeFlags(),
			&cli.StringFlag{Name: "format", Usage: "print `FORMAT`: text, markdown, csv or json"},
			jsonFlag(),
			&cli.BoolFlag{Name: "all", Usage: "leave nothing out of text and Markdown, however long", DisableDefaultText: true},
			&cli.BoolFlag{Name: "quiet", Aliases: []string{"q"}, Usage: "print and send nothing if there is nothing to decide or see", DisableDefaultText: true},
			&cli.BoolFlag{Name: "notify", Usage: "also send the counts as a notification", DisableDefaultText: true},
		),
		Action: withPaths(showReport),
	}
}

func reportScopeFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "since", Usage: "from `WHEN` on: a duration such as 7d, or a time (default: 24h, or all of a --run)"},
		&cli.StringFlag{Name: "project", Usage: "only runs in the project at `PATH`"},
		&cli.StringFlag{Name: "run", Usage: "only the run with this `ID`, or last"},
	}
}

func reportQuery(c *cli.Context, paths config.Paths, now time.Time) (q report.Query, err error) {
	if c.Args().Present() {
		return q, usagef(c, "unexpected argument %q; to choose, use --run or --project", c.Args().First())
	}
	for _, name := range []string{"run", "project"} {
		if c.IsSet(name) && c.String(name) == "" {
			return q, usagef(c, "--%s is empty", name)
		}
	}
	q.Run = audit.RunID(c.String("run"))
	if c.IsSet("since") {
		if q.Since, err = units.ParseSince(c.String("since"), now); err != nil {
			return q, usagef(c, "--since: %w", err)
		}
	} else if q.Run == "" {
		q.Since = now.Add(-report.DefaultPeriod)
	}
	if c.IsSet("project") {
		q.Project, err = loggedProject(paths.Expand(c.String("project")))
	}
	return q, err
}

// loggedProject returns dir as the log has it: absolute, and without symlinks.
func loggedProject(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if resolved, err := filepath.EvalSymlinks(dir); err == nil { // it may have been deleted since
		return resolved, nil
	}
	return dir, err
}

// reportPrinter returns the printer of the chosen format, and how much it shows.
func reportPrinter(c *cli.Context, now time.Time) (func(io.Writer, *report.Report) error, report.Limit, error) {
	page, limit := render.Page{Now: now, MaxRows: 8}, report.Limit{Hosts: 20, PerDomain: 5}
	if c.Bool("all") {
		page.MaxRows, limit = 0, report.Limit{}
	}
	format := c.String("format")
	if c.Bool("json") {
		if format = cmp.Or(format, "json"); format != "json" {
			return nil, limit, usagef(c, "give --json or --format, not both")
		}
	}
	switch format {
	case "", "text":
		return page.Text, limit, nil
	case "markdown", "md":
		return page.Markdown, limit, nil
	case "csv":
		return render.CSV, report.Limit{}, nil
	case "json":
		return func(w io.Writer, r *report.Report) error { return printJSON(w, r) }, report.Limit{}, nil
	}
	return nil, limit, usagef(c, "--format: %q is not text, markdown, csv or json", format)
}

func showReport(c *cli.Context, paths config.Paths) error {
	now := time.Now()
	q, err := reportQuery(c, paths, now)
	if err != nil {
		return err
	}
	write, limit, err := reportPrinter(c, now)
	if err != nil {
		return err
	}
	q.Limit = limit
	r, err := buildReport(c, paths, q, now)
	if err != nil || c.Bool("quiet") && !r.Noteworthy() {
		return err
	}
	noticeEach(c, r.Notices)
	out := bufio.NewWriter(c.App.Writer)
	if err := errors.Join(write(out, r), out.Flush()); err != nil || !c.Bool("notify") {
		return err
	}
	settings, err := config.Load(paths.File())
	if err != nil {
		return err
	}
	return notify.Send(c.Context, paths, settings, os.Getenv, r.Message())
}

func buildReport(c *cli.Context, paths config.Paths, q report.Query, now time.Time) (*report.Report, error) {
	if _, err := os.Stat(paths.Log()); errors.Is(err, os.ErrNotExist) && c.Bool("quiet") {
		return runs.Report(paths, nil, q, now)
	}
	db, err := openLog(c, paths)
	if err != nil {
		return nil, err
	} else if db != nil {
		defer db.Close()
		defer suspendWhileIdle(db)()
	}
	return runs.Report(paths, db, q, now)
}
