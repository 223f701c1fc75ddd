package render

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/report"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// Markdown writes r as a document.
func (p Page) Markdown(w io.Writer, r *report.Report) error {
	fmt.Fprintf(w, "# sbx report\n\n%s\n", markdownText(p.headline(r)))
	printMarkdownSections(w, p.warnings(r))
	fmt.Fprintf(w, "\n## %s\n", DecisionsTitle(r))
	for _, group := range report.ByProject(r.Denied) {
		fmt.Fprintf(w, "\n### %s\n", markdownText(groupTitle(group)))
		p.printMarkdownDenied(w, group.Entries)
	}
	for _, line := range omissions(r) {
		fmt.Fprintf(w, "\n%s\n", line)
	}
	printMarkdownSections(w, p.remarks(r))
	return nil
}

func (p Page) printMarkdownDenied(w io.Writer, entries []report.Entry) {
	fmt.Fprintf(w, "\n| Domain | Host | Times | First | Last | %d days | Runs | Advice | To allow it |\n", report.TrendDays)
	fmt.Fprintln(w, "|---|---|--:|---|---|---|---|---|---|")
	for i, e := range entries {
		domain, host := "", markdownCode(withPorts(e.Host, e.Ports))
		if i == 0 || entries[i-1].Domain != e.Domain {
			domain = markdownCode(e.Domain)
		}
		if e.New {
			host += " (new)"
		}
		fmt.Fprintf(w, "| %s |\n", strings.Join([]string{
			domain, host, strconv.Itoa(e.Count), p.shortTime(e.First), p.shortTime(e.Last), sparkline(e.Trend), markdownText(someRuns(e.Runs)),
			markdownAdvice(e), markdownCommands(e),
		}, " | "))
		if e.Siblings > 0 {
			fmt.Fprintf(w, "| | and %s | | | | | | | |\n", units.Count(e.Siblings, "more host"))
		}
	}
}

func markdownCommands(e report.Entry) string {
	if len(e.Projects) < 2 {
		return markdownCode(e.Command)
	}
	var choices []string
	for _, p := range e.Projects {
		choices = append(choices, markdownText(projectName(p.Path))+": "+markdownCode(p.Command))
	}
	if e.ForAll != "" {
		choices = append(choices, "every project: "+markdownCode(e.ForAll))
	}
	return strings.Join(choices, "; ")
}

// markdownAdvice puts an agent's words in a code span, where they make no link.
func markdownAdvice(e report.Entry) string {
	advice := markdownText(strings.Join(slices.Concat(cautionsOn(e), adviceOn(e)), "; "))
	return strings.TrimSpace(markdownCode(strings.Join(reasonsFor(e), "; ")) + " " + advice)
}

func printMarkdownSections(w io.Writer, sections []section) {
	for _, s := range sections {
		if len(s.rows)+s.more == 0 {
			continue
		}
		fmt.Fprintf(w, "\n## %s (%d)\n\n", s.title, len(s.rows)+s.more)
		for _, row := range s.rows {
			var cells []string
			for _, cell := range row {
				if cell != "" {
					cells = append(cells, markdownCode(cell))
				}
			}
			fmt.Fprintf(w, "- %s\n", strings.Join(cells, ", "))
		}
		if len(s.rows) > 0 && s.more > 0 {
			fmt.Fprintf(w, "- %d left out; --all shows them\n", s.more)
		}
		if s.command != "" && len(s.rows) > 0 {
			fmt.Fprintln(w)
		}
		if s.command != "" {
			fmt.Fprintf(w, "See %s.\n", markdownCode(s.command))
		}
	}
}

// markdownCode returns a code span, in which nothing becomes a link. What could
// end the span or a table's cell, or open a tag, is spelled out.
func markdownCode(text string) string {
	if text == "" {
		return ""
	}
	return "`" + strings.NewReplacer("`", `\x60`, "|", `\x7c`, "<", `\x3c`).Replace(printable.Line(text)) + "`"
}

func markdownText(text string) string {
	var safe strings.Builder
	for _, r := range printable.Line(text) {
		if strings.ContainsRune("\\`*_[]<>|&~#!$@", r) {
			safe.WriteByte('\\')
		}
		safe.WriteRune(r)
	}
	return safe.String()
}
