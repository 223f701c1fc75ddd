package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"sbx/internal/report"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

func (p reportPage) printText(w io.Writer, r *report.Report) error {
	fmt.Fprintln(w, printable.Line(p.headline(r)))
	if err := printSections(w, p.warnings(r)); err != nil {
		return err
	}
	if len(r.Denied) == 0 {
		fmt.Fprintf(w, "\n%s\n", decisionsTitle(r))
	} else {
		fmt.Fprintf(w, "\n%s; `sbx review` takes one key each\n", decisionsTitle(r))
		if err := p.printDenied(w, r.Denied); err != nil {
			return err
		}
	}
	for _, line := range omissions(r) {
		fmt.Fprintln(w, "  "+line)
	}
	return printSections(w, p.remarks(r))
}

// printDenied gives each host a row of a table, and its advice on lines below.
func (p reportPage) printDenied(w io.Writer, entries []report.Entry) error {
	// A domain gets a heading only if it has several hosts.
	grouped := func(i int) (starts, within bool) {
		before := i > 0 && entries[i-1].Domain == entries[i].Domain
		after := i+1 < len(entries) && entries[i+1].Domain == entries[i].Domain || entries[i].Siblings > 0
		return after && !before, before || after
	}
	indent := func(i int) string {
		if _, within := grouped(i); within {
			return "    "
		}
		return "  "
	}
	var aligned strings.Builder
	t := term.NewTable(&aligned, "  HOST", "TIMES", "FIRST", "LAST", fmt.Sprintf("%d DAYS", report.TrendDays), "RUNS")
	for i, e := range entries {
		name := indent(i) + hostAndPorts(e)
		if e.New {
			name += " (new)"
		}
		t.Row(name, fmt.Sprintf("%5s", strconv.Itoa(e.Count)), p.moment(e.First), p.moment(e.Last), sparkline(e.Trend), someRuns(e.Runs))
	}
	if err := t.Flush(); err != nil {
		return err
	}
	rows := strings.Split(aligned.String(), "\n")
	fmt.Fprintln(w, rows[0])
	for i, e := range entries {
		if starts, _ := grouped(i); starts {
			fmt.Fprintln(w, "  "+printable.Line(e.Domain))
		}
		fmt.Fprintln(w, rows[i+1])
		for _, line := range append(cautionsOn(e), pasteableAdvice(e)) {
			if line != "" {
				fmt.Fprintln(w, indent(i)+"    "+printable.Line(line))
			}
		}
		if e.Siblings > 0 {
			fmt.Fprintf(w, "    and %s in this domain\n", units.Count(e.Siblings, "more host"))
		}
	}
	return nil
}

// pasteableAdvice can be pasted whole: what is not the command is a comment.
func pasteableAdvice(e report.Entry) string {
	notes := strings.Join(adviceOn(e), "; ")
	if e.Command == "" || notes == "" {
		return e.Command + notes
	}
	return e.Command + "   # " + notes
}

func printSections(w io.Writer, sections []reportSection) error {
	for _, s := range sections {
		if len(s.rows)+s.more == 0 {
			continue
		}
		fmt.Fprintf(w, "\n%s (%d)", s.title, len(s.rows)+s.more)
		if s.command != "" {
			fmt.Fprintf(w, ": %s", s.command)
		}
		fmt.Fprintln(w)
		t := term.NewTable(w)
		for _, row := range s.rows {
			t.Row(append([]string{"  " + row[0]}, row[1:]...)...)
		}
		if err := t.Flush(); err != nil {
			return err
		}
		if len(s.rows) > 0 && s.more > 0 {
			fmt.Fprintf(w, "  %d left out; --all shows them\n", s.more)
		}
	}
	return nil
}
