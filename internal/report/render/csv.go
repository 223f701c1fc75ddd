package render

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/internal/audit"
	"sbx/internal/report"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
)

// A csvRow is one item of a report. Its section is the name of the JSON field.
type csvRow struct {
	host, port, count, first, last         string
	section, domain, ports, isNew, trend   string
	runs, command, advice, path, expiresAt string
}

// CSV writes a row for each item of r.
func CSV(w io.Writer, r *report.Report) error {
	out := csv.NewWriter(w)
	write := func(row csvRow) {
		cells := []string{
			row.host, row.port, row.count, row.first, row.last, row.section, row.domain, row.ports, row.isNew, row.trend,
			row.runs, row.command, row.advice, row.path, row.expiresAt,
		}
		for i, cell := range cells {
			cells[i] = csvText(cell)
		}
		_ = out.Write(cells) // Error reports it
	}
	write(csvRow{"host", "port", "count", "first", "last", "section", "domain", "ports", "new", "trend", "runs", "command", "advice", "path", "expires"})
	for _, item := range r.Attention {
		write(csvRow{section: "attention", first: item.Time.Format(time.RFC3339), command: item.Command, advice: describeItem(item, 300), path: item.Project})
	}
	for _, section := range []struct {
		name    string
		entries []report.Entry
	}{{"denied", r.Denied}, {"allowed_since", r.AllowedSince}, {"settled", r.Settled}, {"dismissed", r.Dismissed}} {
		for _, e := range section.entries {
			write(entryRow(section.name, e))
		}
	}
	for _, f := range r.Refused {
		row := totalsRow("refused", f.Host, f.Port, f.Totals)
		row.path, row.command, row.advice = sampleRequest(f), f.Command, refusedFor(f.Reason)+": "+f.Note
		write(row)
	}
	for _, s := range r.Misdirected {
		row := totalsRow("strays", s.Host, s.Port, s.Totals)
		row.advice = "it was sent the placeholder of " + s.Secret
		write(row)
	}
	for _, l := range r.Learned {
		write(csvRow{section: "learned", host: l.Host, count: strconv.Itoa(l.Count), command: learnCommand(r)})
	}
	for _, g := range r.Expiring {
		write(csvRow{section: "expiring", host: g.Rule, command: g.Command, advice: g.Origin, expiresAt: g.Expires.Format(time.RFC3339)})
	}
	for _, u := range r.Uploads {
		write(csvRow{section: "uploads", host: u.Host, first: u.Day, runs: allRuns(u.Runs), advice: fmt.Sprintf("%d bytes, against %d", u.Bytes, u.Usual)})
	}
	for _, t := range r.Protected {
		write(csvRow{section: "protected", path: t.Path, runs: string(t.Run), advice: describeChange(t) + " in " + t.Project})
	}
	for _, s := range r.Spend {
		write(csvRow{section: "spend", first: s.Day, count: strconv.Itoa(s.Runs), advice: describeSpend(s)})
	}
	if r.Omitted.Requests > 0 {
		write(csvRow{section: "omitted", count: strconv.Itoa(r.Omitted.Requests), advice: "denied in a flood of names"})
	}
	out.Flush()
	return out.Error()
}

func totalsRow(section, host string, port uint16, t report.Totals) csvRow {
	return csvRow{
		section: section, host: host, port: strconv.Itoa(int(port)), count: strconv.Itoa(t.Count),
		first: t.First.Format(time.RFC3339), last: t.Last.Format(time.RFC3339), runs: allRuns(t.Runs),
	}
}

func entryRow(section string, e report.Entry) csvRow {
	row := csvRow{
		section: section, host: e.Host, port: strconv.Itoa(int(e.Port)), count: strconv.Itoa(e.Count),
		first: e.First.Format(time.RFC3339), last: e.Last.Format(time.RFC3339), domain: e.Domain,
		ports: strings.Join(portTexts(e.Ports), " "), runs: allRuns(e.Runs), command: e.Command, path: projectNames(e),
		advice: strings.Join(slices.Concat(cautionsOn(e), adviceOn(e), reasonsFor(e)), "; "),
	}
	if len(e.Trend) > 0 {
		counts := make([]string, len(e.Trend))
		for i, day := range e.Trend {
			counts[i] = strconv.Itoa(day.Count)
		}
		row.isNew, row.trend = strconv.FormatBool(e.New), strings.Join(counts, " ")
	}
	return row
}

func allRuns(runs []audit.RunID) string { return table.FirstFew(runs, len(runs), " ") }

// csvText keeps a spreadsheet from taking a cell for a formula, even one that
// splits cells at semicolons.
func csvText(cell string) string {
	parts := strings.Split(printable.Line(cell), ";")
	for i, part := range parts {
		if start := strings.TrimLeft(part, ` "`); start != "" && strings.ContainsRune("=+-@", rune(start[0])) {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
