package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/rules"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
	"sbx/internal/tighten"
)

func tightenCommand() *cli.Command {
	return &cli.Command{
		Name:  "tighten",
		Usage: "drop and narrow the entries of a list that the log does not justify",
		Description: `It proposes changes with their evidence, and replays the window against them.
Nothing is written without --apply, and ` + "`sbx allow undo`" + ` takes that back.

Example: sbx tighten --since 60d --apply`,
		Flags: []cli.Flag{
			editedListFlag(),
			&cli.StringFlag{Name: "since", Value: units.Duration(tighten.DefaultWindow), Usage: "judge by the requests since `DURATION` ago, or since a time"},
			&cli.StringFlag{Name: "min-history", Value: units.Duration(tighten.DefaultMinHistory), Usage: "judge no list or entry younger than `DURATION` by its use; 0 trusts what there is"},
			applyFlag(),
			jsonFlag(),
		},
		Action: withList(tightenList),
	}
}

func applyFlag() cli.Flag {
	return &cli.BoolFlag{Name: "apply", Usage: "write the proposal to the list", DisableDefaultText: true}
}

func tightenList(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "unexpected argument %q; --list names the list", c.Args().First())
	}
	o := tighten.Options{Now: time.Now()}
	since, err := units.ParseSince(c.String("since"), o.Now)
	if err != nil {
		return usagef(c, "--since: %w", err)
	} else if since.After(o.Now) {
		return usagef(c, "--since: %s is still to come", since.Format(time.DateTime))
	}
	if text := c.String("min-history"); !isZeroDuration(text) {
		if o.MinHistory, err = units.ParseDuration(text); err != nil {
			return usagef(c, "--min-history: %w", err)
		}
	}
	editor := rules.Editor{Paths: paths, Command: "sbx tighten --apply"}
	p, err := proposeTighter(c, paths, since, o)
	if err != nil {
		return err
	}
	applied := c.Bool("apply") && len(p.Changes) > 0
	if applied {
		result, err := p.Apply(editor)
		if err != nil {
			return err
		}
		printWarnings(c, result.Warnings)
	}
	if c.Bool("json") {
		return printJSON(c.App.Writer, struct {
			*tighten.Proposal
			Applied bool `json:"applied"`
		}{p, applied})
	}
	return printProposal(c.App.Writer, p, applied)
}

// isZeroDuration knows "0", "0s" and "0d", which units.ParseDuration refuses.
func isZeroDuration(text string) bool { return strings.TrimRight(text, "smhdw") == "0" }

func proposeTighter(c *cli.Context, paths config.Paths, since time.Time, o tighten.Options) (*tighten.Proposal, error) {
	db, err := openLog(c, paths)
	if err != nil {
		return nil, err
	} else if db != nil {
		defer db.Close()
	}
	return tighten.Propose(db, paths.Lists(), editedList(c), since, o)
}

func printProposal(w io.Writer, p *tighten.Proposal, applied bool) error {
	fmt.Fprintf(w, "%s.toml, judged by %s since %s\n", printable.Line(p.List), units.Count(p.Runs, "run"), p.Since.Format("2006-01-02 15:04"))
	if p.ShortHistory != "" {
		fmt.Fprintf(w, "The history is too short to judge entries by their use: %s.\n", p.ShortHistory)
	}
	t := table.New(w)
	for i, change := range p.Changes {
		if i == 0 {
			t.Row()
		}
		t.Row("- "+entryText(change.Entry, change.Deny), change.Why)
		for _, line := range change.Into {
			t.Row("+ "+lineText(line), line.Why)
		}
	}
	for i, note := range p.Kept {
		if i == 0 {
			t.Row()
			t.Row("Left alone:")
		}
		t.Row("  "+entryText(note.Entry, note.Deny), note.Why)
	}
	t.Row()
	if len(p.Changes) == 0 {
		t.Row("Nothing to tighten.")
		return t.Flush()
	}
	t.Row(fmt.Sprintf("Replayed %s that passed, to %s: none would now be denied.",
		units.Count(p.Replay.Requests, "request"), units.Count(p.Replay.Targets, "target")))
	t.Row(closingLine(p.Summary(), applied))
	return t.Flush()
}

func entryText(entry string, deny bool) string {
	if deny {
		return "deny " + entry
	}
	return entry
}

func lineText(line tighten.Line) string {
	text := entryText(line.Entry, line.Deny)
	if line.Private {
		text += ", private"
	}
	if !line.Expires.IsZero() {
		text += ", until " + line.Expires.Local().Format("2006-01-02 15:04")
	}
	return text
}

func closingLine(summary string, applied bool) string {
	if applied {
		return fmt.Sprintf("Applied: %s. `sbx allow undo` takes it back.", summary)
	}
	return fmt.Sprintf("Proposed: %s. Add --apply to write it.", summary)
}
