package render

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/report"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
)

// Text writes r for a terminal.
func (p Page) Text(w io.Writer, r *report.Report) error {
	fmt.Fprintln(w, printable.Line(p.headline(r)))
	if err := printSections(w, p.warnings(r)); err != nil {
		return err
	}
	if len(r.Denied) == 0 {
		fmt.Fprintf(w, "\n%s\n", DecisionsTitle(r))
	} else {
		fmt.Fprintf(w, "\n%s; `sbx review` takes one key each\n", DecisionsTitle(r))
		for _, group := range report.ByProject(r.Denied) {
			fmt.Fprintf(w, "\n%s\n", printable.Line(groupTitle(group)))
			if err := p.printDenied(w, group.Entries); err != nil {
				return err
			}
		}
	}
	for _, line := range omissions(r) {
		fmt.Fprintln(w, "  "+line)
	}
	return printSections(w, p.remarks(r))
}

// printDenied gives each host a row of a table, and its advice on lines below.
func (p Page) printDenied(w io.Writer, entries []report.Entry) error {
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
	t := table.New(&aligned, "  HOST", "TIMES", "FIRST", "LAST", fmt.Sprintf("%d DAYS", report.TrendDays), "RUNS")
	for i, e := range entries {
		name := indent(i) + hostAndPorts(e)
		if e.New {
			name += " (new)"
		}
		t.Row(name, fmt.Sprintf("%5s", strconv.Itoa(e.Count)), p.shortTime(e.First), p.shortTime(e.Last), sparkline(e.Trend), someRuns(e.Runs))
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
		for _, line := range slices.Concat(reasonsFor(e), cautionsOn(e), pasteableAdvice(e)) {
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
func pasteableAdvice(e report.Entry) []string {
	comment := func(command, text string) string {
		if command == "" || text == "" {
			return command + text
		}
		return command + "   # " + text
	}
	notes := strings.Join(adviceOn(e), "; ")
	if len(e.Projects) < 2 {
		return []string{comment(e.Command, notes)}
	}
	lines := []string{notes}
	for _, p := range e.Projects {
		lines = append(lines, comment(p.Command, fmt.Sprintf("%s, %s", projectName(p.Path), units.Count(p.Count, "time"))))
	}
	if e.ForAll != "" {
		lines = append(lines, comment(e.ForAll, "or for every project"))
	}
	return lines
}

func printSections(w io.Writer, sections []section) error {
	for _, s := range sections {
		if len(s.rows)+s.more == 0 {
			continue
		}
		fmt.Fprintf(w, "\n%s (%d)", s.title, len(s.rows)+s.more)
		if s.command != "" {
			fmt.Fprintf(w, ": %s", s.command)
		}
		fmt.Fprintln(w)
		t := table.New(w)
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

// Details returns the lines on which a person decides about one denied host. The
// first names the host. They are safe to print.
func (p Page) Details(e report.Entry) []string {
	title := withPorts(e.Host, e.Ports)
	if e.New {
		title += " (new)"
	}
	lines := []string{title, fmt.Sprintf("denied %s, %s to %s, in run %s   %s",
		units.Count(e.Count, "time"), p.shortTime(e.First), p.shortTime(e.Last), someRuns(e.Runs), sparkline(e.Trend))}
	lines = slices.Concat(lines, []string{"in " + projectNames(e)}, reasonsFor(e), adviceOn(e))
	if e.Command != "" {
		lines = append(lines, "to allow it: "+e.Command)
	}
	lines = append(lines, cautionsOn(e)...)
	for i, line := range lines {
		lines[i] = printable.Line(line)
	}
	return lines
}
