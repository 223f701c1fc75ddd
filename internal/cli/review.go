package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/last"
	"sbx/internal/report"
	"sbx/internal/report/render"
	"sbx/internal/rules"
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
		Action: withPaths(reviewDenied),
	}
}

func reviewDenied(c *cli.Context, paths config.Paths) error {
	if c.Bool("show-again") {
		return showAgain(c, paths)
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
	db, err := openLog(c, paths)
	if db == nil {
		return err
	}
	defer db.Close()
	if q.Run, err = last.Run(paths, db, q.Run, q.Project); err != nil {
		return err
	}
	q.Limit = report.Limit{Hosts: 200, PerDomain: 20}
	r, err := report.Build(db, paths, q, now)
	if err != nil {
		return err
	}
	noticeEach(c, r.Notices)
	fmt.Fprintln(c.App.Writer, render.DecisionsTitle(r))
	if len(r.Denied) > 0 {
		keys, err := term.OpenKeyboard(os.Stdin)
		if err != nil {
			return err
		}
		defer keys.Close()
		reviewer := report.Reviewer{Editor: rules.Editor{Paths: paths, Command: "sbx review"}, Log: db}
		prompt := reviewPrompt{c: c, keys: keys, reviewer: reviewer, page: render.Page{Now: now}, ttl: ttl}
		if err := prompt.askAll(r.Denied); err != nil {
			return err
		}
	}
	noticeUnreviewed(c, r)
	return nil
}

// noticeUnreviewed points to the parts of r that a review does not show.
func noticeUnreviewed(c *cli.Context, r *report.Report) {
	if r.Omitted.Hosts > 0 {
		notice(c, "%s left out; see `sbx report --all`", units.Count(r.Omitted.Hosts, "host"))
	}
	if len(r.Refused) > 0 {
		notice(c, "some requests were refused for their method, path or credential; allowing the host would lift its limits, so see `sbx report` for narrow commands")
	}
	if len(r.Misdirected) > 0 {
		notice(c, "a secret's placeholder was sent to another host; see `sbx report`")
	}
	if len(r.Protected)+len(r.Uploads) > 0 {
		notice(c, "`sbx report` also warns of changed protected paths or large uploads")
	}
}

// A reviewPrompt asks about one host after another.
type reviewPrompt struct {
	c        *cli.Context
	keys     *term.Keyboard
	reviewer report.Reviewer
	page     render.Page
	ttl      time.Duration
}

func (p reviewPrompt) askAll(entries []report.Entry) error {
	var done []report.Outcome // one for each entry so far
	for {
		at := len(done)
		if at == len(entries) {
			fmt.Fprintln(p.c.App.Writer, "\nAll done. `sbx allow undo` takes the last change to a list back.")
			return nil
		}
		question, choices := p.question(entries, at)
		key, err := p.keys.Ask(p.c.App.Writer, question, choices)
		if errors.Is(err, io.EOF) || key == 'q' {
			fmt.Fprintf(p.c.App.Writer, "quit, with %s to go\n", units.Count(len(entries)-at, "host"))
			return nil
		} else if err != nil {
			return err
		}
		var outcome report.Outcome
		if key != 'u' {
			outcome, err = p.decide(entries[at], key)
		} else {
			outcome.Text = "back to " + entries[at-1].Host
			outcome.Warnings, err = p.reviewer.Undo(done[at-1])
		}
		printWarnings(p.c, outcome.Warnings)
		if err != nil { // ask again
			fmt.Fprintln(p.c.App.Writer, "failed")
			printError(p.c.App.ErrWriter, err)
			continue
		}
		fmt.Fprintln(p.c.App.Writer, printable.Line(outcome.Text))
		if key == 'u' {
			done = done[:at-1]
		} else {
			done = append(done, outcome)
		}
	}
}

func (p reviewPrompt) decide(e report.Entry, key byte) (report.Outcome, error) {
	switch key {
	case 'a':
		return p.reviewer.Allow(e, 0)
	case 't':
		return p.reviewer.Allow(e, p.ttl)
	case 'd':
		return p.reviewer.Deny(e)
	case 'x':
		return p.reviewer.Dismiss(e)
	}
	return report.Outcome{Text: "skipped"}, nil
}

// question returns the text that asks about an entry, and the keys that answer it.
func (p reviewPrompt) question(entries []report.Entry, at int) (text, choices string) {
	e := entries[at]
	var menu []string
	if e.Command != "" {
		menu = []string{"[a] allow", "[t] allow for " + units.Duration(p.ttl)}
	}
	menu = append(menu, "[d] deny", "[x] stop showing", "[s] skip")
	if at > 0 {
		menu = append(menu, "[u] back")
	}
	menu = append(menu, "[q] quit")
	for _, item := range menu {
		choices += item[1:2]
	}
	lines := append(p.page.Details(e), strings.Join(menu, "  "), "> ")
	return fmt.Sprintf("\n%d/%d  %s", at+1, len(entries), strings.Join(lines, "\n  ")), choices
}

func showAgain(c *cli.Context, paths config.Paths) error {
	db, err := openLog(c, paths)
	if db == nil {
		return err
	}
	defer db.Close()
	var hosts []string
	for _, arg := range c.Args().Slice() {
		target, err := allowlists.ParseTargetOrURL(arg)
		if err != nil {
			return usagef(c, "%w", err)
		}
		hosts = append(hosts, target.Host())
	}
	shown, err := report.ShowAgain(db, hosts)
	if err != nil {
		return err
	}
	if len(shown) == 0 {
		notice(c, "no host is hidden")
	}
	for _, host := range shown {
		fmt.Fprintln(c.App.Writer, printable.Line(host), "is shown again")
	}
	return nil
}
