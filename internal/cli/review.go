package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/last"
	"sbx/internal/report"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

func reviewCommand() *cli.Command {
	return &cli.Command{
		Name:  "review",
		Usage: "decide on the denied hosts, one key each",
		Description: "Keys: a allows, t allows for a while, d denies, x stops showing, s skips, u goes back and q quits.\n" +
			"Each decision is in force at once.\n\n" +
			"Examples:\n  sbx review\n  sbx review --since 7d --ttl 4h\n  sbx review --show-again telemetry.example.com",
		Flags: append(reportScopeFlags(),
			&cli.StringFlag{Name: "ttl", Value: "1d", Usage: "let \"for a while\" mean `DURATION`"},
			&cli.BoolFlag{Name: "show-again", Usage: "undo \"stop showing\" for the hosts that follow, or for all", DisableDefaultText: true},
		),
		Action: reviewDenied,
	}
}

func reviewDenied(c *cli.Context) error {
	if c.Bool("show-again") {
		return showAgain(c)
	}
	paths, err := config.Locate()
	if err != nil {
		return err
	}
	now := time.Now()
	q, err := reportQuery(c, paths, now)
	if err != nil {
		return err
	}
	ttl, err := units.ParseDuration(c.String("ttl"))
	if err != nil {
		return usagef(c, "--ttl: %w", err)
	}
	if !term.IsTerminal(os.Stdin) || !term.IsTerminal(os.Stdout) {
		return hint.With(errors.New("review needs a terminal"), "use `sbx report`, which prints the command for each host")
	}
	db, err := openLog(c, false)
	if db == nil {
		return err
	}
	defer db.Close()
	if q.Run, err = last.Run(db, q.Run, q.Project); err != nil {
		return err
	}
	q.Limit = report.Limit{Hosts: 200, PerDomain: 20}
	r, err := report.Build(db, paths, q, now)
	if err != nil {
		return err
	}
	for _, text := range r.Notices {
		notice(c, "%s", text)
	}
	fmt.Fprintln(c.App.Writer, decisionsTitle(r))
	if len(r.Denied) > 0 {
		keys, err := term.OpenKeyboard(os.Stdin)
		if err != nil {
			return err
		}
		defer keys.Close()
		walk := reviewWalk{c: c, keys: keys, desk: report.Desk{Paths: paths, Log: db, Warn: warnOn(c)}, page: reportPage{now: now}, ttl: ttl}
		if err := walk.through(r.Denied); err != nil {
			return err
		}
	}
	if r.Omitted.Hosts > 0 {
		notice(c, "%s left out; see `sbx report --all`", units.Count(r.Omitted.Hosts, "host"))
	}
	if len(r.Refused) > 0 {
		notice(c, "some requests were refused for their method, path or credential; allowing the host would lift its limits, so see `sbx report` for narrow commands")
	}
	if len(r.Strays) > 0 {
		notice(c, "a secret's placeholder was sent to another host; see `sbx report`")
	}
	if len(r.Protected)+len(r.Uploads) > 0 {
		notice(c, "`sbx report` also warns of changed protected paths or large uploads")
	}
	return nil
}

// A reviewWalk asks about one host after another.
type reviewWalk struct {
	c    *cli.Context
	keys *term.Keyboard
	desk report.Desk
	page reportPage
	ttl  time.Duration
}

func (w reviewWalk) through(entries []report.Entry) error {
	var done []report.Outcome // one for each entry so far
	for {
		at := len(done)
		if at == len(entries) {
			fmt.Fprintln(w.c.App.Writer, "\nAll done. `sbx allow undo` takes the last change to a list back.")
			return nil
		}
		question, choices := w.question(entries, at)
		key, err := w.keys.Ask(w.c.App.Writer, question, choices)
		if errors.Is(err, io.EOF) || key == 'q' {
			fmt.Fprintf(w.c.App.Writer, "quit, with %s to go\n", units.Count(len(entries)-at, "host"))
			return nil
		} else if err != nil {
			return err
		}
		var outcome report.Outcome
		if key != 'u' {
			outcome, err = w.decide(entries[at], key)
		} else {
			outcome.Text, err = "back to "+entries[at-1].Host, done[at-1].Undo()
		}
		if err != nil { // the question stands
			fmt.Fprintln(w.c.App.Writer, "failed")
			printError(w.c.App.ErrWriter, err)
			continue
		}
		fmt.Fprintln(w.c.App.Writer, printable.Line(outcome.Text))
		if key == 'u' {
			done = done[:at-1]
		} else {
			done = append(done, outcome)
		}
	}
}

func (w reviewWalk) decide(e report.Entry, key byte) (report.Outcome, error) {
	switch key {
	case 'a':
		return w.desk.Allow(e, 0)
	case 't':
		return w.desk.Allow(e, w.ttl)
	case 'd':
		return w.desk.Deny(e)
	case 'x':
		return w.desk.Dismiss(e)
	}
	return report.Outcome{Text: "skipped", Undo: func() error { return nil }}, nil
}

// question returns the text that asks about an entry, and the keys that answer it.
func (w reviewWalk) question(entries []report.Entry, at int) (text, choices string) {
	e := entries[at]
	title := fmt.Sprintf("%d/%d  %s", at+1, len(entries), withPorts(e.Host, e.Ports))
	if e.New {
		title += " (new)"
	}
	lines := []string{title, fmt.Sprintf("denied %s, %s to %s, in run %s   %s",
		units.Count(e.Count, "time"), w.page.moment(e.First), w.page.moment(e.Last), someRuns(e.Runs), sparkline(e.Trend))}
	lines = append(lines, adviceOn(e)...)
	var menu []string
	if e.Command != "" {
		lines = append(lines, "to allow it: "+e.Command)
		menu = []string{"[a] allow", "[t] allow for " + units.Duration(w.ttl)}
	}
	menu = append(menu, "[d] deny", "[x] stop showing", "[s] skip")
	if at > 0 {
		menu = append(menu, "[u] back")
	}
	menu = append(menu, "[q] quit")
	for _, item := range menu {
		choices += item[1:2]
	}
	lines = append(append(lines, cautionsOn(e)...), strings.Join(menu, "  "), "> ")
	for i, line := range lines {
		lines[i] = printable.Line(line)
	}
	return "\n" + strings.Join(lines, "\n  "), choices
}

func showAgain(c *cli.Context) error {
	db, err := openLog(c, false)
	if db == nil {
		return err
	}
	defer db.Close()
	hidden, err := db.Dismissed()
	if err != nil {
		return err
	}
	hosts := c.Args().Slice()
	for i, arg := range hosts {
		target, err := allowlists.ParseTargetOrURL(arg)
		if err != nil {
			return usagef(c, "%w", err)
		} else if hosts[i] = target.Host(); !hidden[hosts[i]] {
			return hint.With(fmt.Errorf("%s is not hidden", hosts[i]), "`sbx report --all` lists the hidden hosts of a period")
		}
	}
	if len(hosts) == 0 {
		hosts = slices.Sorted(maps.Keys(hidden))
	}
	if len(hosts) == 0 {
		notice(c, "no host is hidden")
		return nil
	}
	if err := db.Undismiss(hosts...); err != nil {
		return err
	}
	for _, host := range hosts {
		fmt.Fprintln(c.App.Writer, printable.Line(host), "is shown again")
	}
	return nil
}
