// Package render writes a report as text, Markdown or CSV. An agent chose some of
// a report's text, so each format escapes whatever could act on its reader.
package render

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/ask"
	"sbx/internal/audit"
	"sbx/internal/report"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
)

// A Page lays a report out for people, as [Page.Text] or [Page.Markdown].
type Page struct {
	Now     time.Time
	MaxRows int // of each section; 0 for all
}

// A section is a small table. What the agent chose is only in its cells.
type section struct {
	title, command string
	rows           [][]string
	more           int // rows that were left out
}

func (p Page) newSection(title, command string, n int, row func(i int) []string) section {
	s := section{title: title, command: command}
	if p.MaxRows > 0 && n > p.MaxRows {
		s.more = n - p.MaxRows
	}
	for i := range n - s.more {
		s.rows = append(s.rows, row(i))
	}
	return s
}

func (p Page) headline(r *report.Report) string {
	subject := units.Count(r.Runs, "run")
	if r.Run != "" {
		subject = "Run " + string(r.Run)
	}
	if r.Project != "" {
		subject += " in " + r.Project
	}
	if !r.Since.IsZero() {
		subject += " since " + p.shortTime(r.Since)
	}
	text := fmt.Sprintf("%s: %s allowed, %d denied", subject, units.Count(r.Requests.Allowed, "request"), r.Requests.Denied)
	if r.Requests.Learned > 0 {
		text += fmt.Sprintf(", %d learned", r.Requests.Learned)
	}
	return text
}

// warnings returns the sections that come before the denied hosts.
func (p Page) warnings(r *report.Report) []section {
	return []section{
		p.newSection("Needs you", "", len(r.Attention), func(i int) []string {
			item := r.Attention[i]
			return []string{p.shortTime(item.Time), table.Clip(filepath.Base(item.Project), 24), describeItem(item, 100), item.Command}
		}),
		p.newSection("Placeholders sent to other hosts; no secret went with them, but something tried", "", len(r.Misdirected), func(i int) []string {
			s := r.Misdirected[i]
			return []string{s.Secret, "to " + misdirectedTarget(s), units.Count(s.Count, "time"), "run " + someRuns(s.Runs)}
		}),
		p.newSection("Protected paths changed; the host can run code from there, so look first", "", len(r.Protected), func(i int) []string {
			t := r.Protected[i]
			return []string{table.Clip(t.Path, 100), describeChange(t), "run " + string(t.Run)}
		}),
		p.newSection("Unusually large uploads", "", len(r.Uploads), func(i int) []string {
			u := r.Uploads[i]
			return []string{table.Clip(u.Host, hostWidth), units.Bytes(u.Bytes) + " on " + u.Day, usualUpload(u), "run " + someRuns(u.Runs)}
		}),
	}
}

// remarks returns the sections that come after the denied hosts.
func (p Page) remarks(r *report.Report) []section {
	hosts := func(title, command string, entries []report.Entry) section {
		return p.newSection(title, command, len(entries), func(i int) []string {
			e := entries[i]
			return []string{hostAndPorts(e), units.Count(e.Count, "time"), strings.Join(slices.Concat(e.Notes, reasonsFor(e)), "; ")}
		})
	}
	dismissed := hosts("Hidden", "sbx review --show-again", r.Dismissed)
	if p.MaxRows > 0 {
		dismissed.rows, dismissed.more = nil, len(r.Dismissed)
	}
	return []section{
		p.newSection("Requests refused", "", len(r.Refused), func(i int) []string {
			f := r.Refused[i]
			return []string{
				withPorts(table.Clip(f.Host, hostWidth), []uint16{f.Port}), units.Count(f.Count, "time"), refusedFor(f.Reason),
				table.Clip(sampleRequest(f), 80), cmp.Or(f.Command, f.Note),
			}
		}),
		p.newSection("Learned, and in no list yet", learnCommand(r), len(r.Learned), func(i int) []string {
			return []string{table.Clip(r.Learned[i].Host, hostWidth), units.Count(r.Learned[i].Count, "time")}
		}),
		p.newSection("Grants about to expire", "", len(r.Expiring), func(i int) []string {
			g := r.Expiring[i]
			return []string{g.Rule, "in " + units.Duration(max(g.Expires.Sub(p.Now).Round(time.Minute), time.Minute)), g.Origin, g.Command}
		}),
		hosts("Allowed since", "", r.AllowedSince),
		hosts("Settled", "", r.Settled),
		dismissed,
		p.newSection("Spend per day", "", len(r.Spend), func(i int) []string {
			return []string{r.Spend[i].Day, describeSpend(r.Spend[i])}
		}),
	}
}

func describeItem(item report.Item, width int) string {
	if item.Cause == "" {
		return item.Text
	}
	return item.Text + ": " + table.ClipEnd(item.Cause, width)
}

// reasonsFor returns what agents have said about a host.
func reasonsFor(e report.Entry) (lines []string) {
	for _, reason := range e.Reasons {
		lines = append(lines, ask.Quote(reason))
	}
	return lines
}

// describeSpend never shows an unknown cost as zero.
func describeSpend(s report.Spend) string {
	unknown := units.Count(s.Unknown, "run") + " of unknown cost"
	if s.USD == nil {
		return unknown
	}
	amount := fmt.Sprintf("$%.2f", *s.USD)
	if 0 < *s.USD && *s.USD < 0.005 {
		amount = "under $0.01"
	}
	known := amount + " in " + units.Count(s.Runs-s.Unknown, "run")
	if s.Unknown == 0 {
		return known
	}
	return known + ", and " + unknown
}

func misdirectedTarget(s report.Misdirected) string {
	if s.Host == "" {
		return "other hosts"
	}
	return withPorts(table.Clip(s.Host, hostWidth), []uint16{s.Port})
}

func refusedFor(reason allowlists.Reason) string {
	switch reason {
	case allowlists.ReasonCredential:
		return "foreign credential"
	case allowlists.ReasonUninspectable:
		return "could not be inspected"
	default:
		return "method or path"
	}
}

func sampleRequest(f report.Refusal) string { return strings.TrimSpace(f.Method + " " + f.Path) }

func learnCommand(r *report.Report) string {
	if r.Run != "" {
		return "sbx learn --run " + printable.Word(string(r.Run))
	}
	return "sbx learn"
}

// DecisionsTitle says how many denied hosts need a decision.
func DecisionsTitle(r *report.Report) string {
	switch n := r.Undecided(); n {
	case 0:
		return "No denied host needs a decision"
	case 1:
		return "1 denied host needs a decision"
	default:
		return fmt.Sprintf("%d denied hosts need a decision", n)
	}
}

// omissions says what the list of denied hosts lacks.
func omissions(r *report.Report) (lines []string) {
	if n := r.Omitted.Hosts; n > 0 {
		lines = append(lines, units.Count(n, "host")+" left out; --all shows them")
	}
	if n := r.Omitted.Requests; n > 0 {
		lines = append(lines, units.Count(n, "more request")+" denied in a flood of names, too many to keep apart")
	}
	return lines
}

// adviceOn returns what there is to say about a host, cautions apart.
func adviceOn(e report.Entry) []string {
	var notes []string
	if e.Telemetry {
		notes = append(notes, "known telemetry, safe to leave denied")
	}
	if e.Preset != "" {
		notes = append(notes, "part of preset @"+e.Preset)
	}
	return append(notes, e.Notes...)
}

func cautionsOn(e report.Entry) (lines []string) {
	for _, caution := range e.Cautions {
		lines = append(lines, "be careful: "+caution.Reason)
	}
	return lines
}

func describeChange(t report.ProtectedChange) string {
	if t.MovedTo != "" {
		return "set aside as " + table.Clip(t.MovedTo, 100)
	}
	return t.Change
}

func usualUpload(u report.Upload) string {
	if u.Usual == 0 {
		return "nothing in the week before"
	}
	return "at most " + units.Bytes(u.Usual) + " a day before"
}

// shortTime writes a local time, with the weekday in place of a recent date.
func (p Page) shortTime(t time.Time) string {
	if t = t.In(p.Now.Location()); p.Now.Sub(t).Abs() < 6*24*time.Hour {
		return t.Format("Mon 15:04")
	}
	return t.Format("2006-01-02 15:04")
}

// hostWidth keeps one long name from pushing every column aside.
const hostWidth = 44

func hostAndPorts(e report.Entry) string { return withPorts(table.Clip(e.Host, hostWidth), e.Ports) }

func withPorts(host string, ports []uint16) string {
	switch {
	case len(ports) == 0:
		return host
	case strings.Contains(host, ":"):
		host = "[" + host + "]"
	}
	return host + ":" + table.FirstFew(portTexts(ports), 4, ",")
}

func portTexts(ports []uint16) []string {
	texts := make([]string, len(ports))
	for i, port := range ports {
		texts[i] = strconv.Itoa(int(port))
	}
	return texts
}

func someRuns(runs []audit.RunID) string { return table.FirstFew(runs, 3, " ") }

// sparkline draws a trend with a bar a day, and a dot for none.
func sparkline(trend []report.DayCount) string {
	if len(trend) == 0 {
		return ""
	}
	bars := []rune("·▁▂▃▄▅▆▇")
	top := max(1, slices.MaxFunc(trend, func(a, b report.DayCount) int { return a.Count - b.Count }).Count)
	var line []rune
	for _, day := range trend {
		line = append(line, bars[(day.Count*(len(bars)-1)+top-1)/top])
	}
	return string(line)
}

func groupTitle(g report.Group) string {
	if len(g.Entries[0].Projects) == 1 {
		return "In " + projectName(g.Project)
	}
	return "In several projects"
}

func projectName(path string) string { return cmp.Or(path, "sbx proxy") }

func projectNames(e report.Entry) string {
	names := make([]string, len(e.Projects))
	for i, p := range e.Projects {
		names[i] = projectName(p.Path)
	}
	return strings.Join(names, ", ")
}
