package cli

import (
	"errors"
	"fmt"
	"io"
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
		Description: "Keys: a allows, t allows for a while, e allows for every project, d denies, x stops showing, s skips, u goes back and q quits.\n" +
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
		if err := prompt.askAll(reviewQuestions(r.Denied, now)); err != nil {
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

// A reviewQuestion is about one project's part of a denied host.
type reviewQuestion struct {
	report.Entry
	whole *report.Entry
}

// reviewQuestions goes project by project, as the report does.
func reviewQuestions(denied []report.Entry, now time.Time) (questions []reviewQuestion) {
	for _, group := range report.ByProject(denied) {
		for _, e := range group.Entries {
			for i, project := range e.Projects {
				sameLists := func(p report.Project) bool {
					return p.Command == project.Command && slices.Equal(p.Lists, project.Lists)
				}
				if !slices.ContainsFunc(e.Projects[:i], sameLists) {
					part := e.In(project.Path, now)
					part.Projects = slices.DeleteFunc(slices.Clone(e.Projects), func(p report.Project) bool { return !sameLists(p) })
					questions = append(questions, reviewQuestion{part, &e})
				}
			}
		}
	}
	return questions
}

func (p reviewPrompt) askAll(questions []reviewQuestion) error {
	type step struct {
		at      int
		outcome report.Outcome
	}
	var done []step
	for at := 0; at < len(questions); {
		text, choices := p.question(questions, at)
		key, err := p.keys.Ask(p.c.App.Writer, text, choices)
		if errors.Is(err, io.EOF) || key == 'q' {
			fmt.Fprintf(p.c.App.Writer, "quit, with %s to go\n", units.Count(len(questions)-at, "question"))
			return nil
		} else if err != nil {
			return err
		}
		if key == 'd' && !p.confirmDenial(questions[at].StopsAgent()) {
			continue
		}
		var outcome report.Outcome
		if key != 'u' {
			outcome, err = p.decide(questions[at], key)
		} else {
			outcome.Text = "back to " + questions[done[len(done)-1].at].Host
			outcome.Warnings, err = p.reviewer.Undo(done[len(done)-1].outcome)
		}
		if printWarnings(p.c, outcome.Warnings); err != nil { // ask again
			fmt.Fprintln(p.c.App.Writer, "failed")
			printError(p.c.App.ErrWriter, err)
			continue
		}
		fmt.Fprintln(p.c.App.Writer, printable.Line(outcome.Text))
		if key == 'u' {
			at, done = done[len(done)-1].at, done[:len(done)-1]
			continue
		}
		done, at = append(done, step{at, outcome}), at+1
		for (key == 'e' || key == 'x') && at < len(questions) && questions[at].Host == questions[at-1].Host {
			at++
		}
	}
	fmt.Fprintln(p.c.App.Writer, "\nAll done. `sbx allow undo` takes the last decision back.")
	return nil
}

func (p reviewPrompt) confirmDenial(stopsAgent string) bool {
	if stopsAgent == "" {
		return true
	}
	key, _ := p.keys.Ask(p.c.App.Writer, stopsAgent+"\n  [y] deny it all the same  [n] go back\n  > ", "yn") // the next question meets an error too
	return key == 'y'
}

func (p reviewPrompt) decide(q reviewQuestion, key byte) (report.Outcome, error) {
	switch key {
	case 'a':
		return p.reviewer.Allow(q.Entry, 0)
	case 't':
		return p.reviewer.Allow(q.Entry, p.ttl)
	case 'e':
		return p.reviewer.Allow(q.whole.Everywhere(time.Now()), 0)
	case 'd':
		return p.reviewer.Deny(q.Entry, 0)
	case 'x':
		return p.reviewer.Dismiss(q.Entry)
	}
	return report.Outcome{Text: "skipped"}, nil
}

// question returns the text of one, and the keys that answer it.
func (p reviewPrompt) question(questions []reviewQuestion, at int) (text, choices string) {
	q := questions[at]
	var menu []string
	offer := func(when bool, item string) {
		if when {
			menu, choices = append(menu, item), choices+item[1:2]
		}
	}
	offer(q.Command != "", "[a] allow")
	offer(q.Command != "", "[t] allow for "+units.Duration(p.ttl))
	offer(q.whole.ForAll != "", "[e] allow for every project")
	offer(q.CanDeny(), "[d] deny")
	offer(true, "[x] stop showing")
	offer(true, "[s] skip")
	offer(at > 0, "[u] back")
	offer(true, "[q] quit")
	lines := p.page.Details(q.Entry)
	if q.whole.ForAll != "" {
		lines = append(lines, "for every project: "+printable.Line(q.whole.ForAll))
	}
	lines = append(lines, strings.Join(menu, "  "), "> ")
	return fmt.Sprintf("\n%d/%d  %s", at+1, len(questions), strings.Join(lines, "\n  ")), choices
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
