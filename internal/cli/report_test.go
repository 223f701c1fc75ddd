package cli

import (
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"sbx/internal/audit"
	"sbx/internal/report"
)

func TestReportKeepsAnAgentsTextInert(t *testing.T) {
	const hostile = "=cmd()\x1b[2J\n# x `|<img src=x>[a](b);@y"
	r := report.Empty(report.Query{Project: hostile})
	r.Protected = []report.Touch{{Run: "k3f9", Project: hostile, Path: hostile, Change: "set-aside", MovedTo: hostile}}
	r.Denied = []report.Entry{{Host: hostile, Domain: hostile, Notes: []string{hostile}, Command: hostile, Siblings: 1}}
	r.Refused = []report.Refusal{{Host: hostile, Method: hostile, Path: hostile, Note: hostile}}
	r.Strays = []report.Stray{{Secret: "STRAYED", Host: hostile}}
	page := reportPage{now: time.Now()}
	var text, markdown, sheet strings.Builder
	for _, err := range []error{page.printText(&text, r), page.printMarkdown(&markdown, r), printReportCSV(&sheet, r)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, out := range []string{text.String(), markdown.String(), sheet.String()} {
		if !strings.Contains(out, "STRAYED") || !strings.Contains(out, "method or path") ||
			!strings.Contains(out, "=cmd()") || strings.Contains(out, "\x1b") || strings.Contains(out, "\n# x") {
			t.Errorf("%q", out)
		}
	}
	for _, live := range []string{"x `|", "|<img", "|\\<img src=x>"} {
		if strings.Contains(markdown.String(), live) {
			t.Errorf("%q in %s", live, &markdown)
		}
	}
	rows, err := csv.NewReader(strings.NewReader(sheet.String())).ReadAll()
	if err != nil || len(rows) != 5 {
		t.Fatal(rows, err)
	}
	for _, row := range rows {
		for _, cell := range row {
			if strings.HasPrefix(cell, "=") || strings.Contains(cell, ";@") {
				t.Errorf("a formula: %q", cell)
			}
		}
	}
}

func TestReportSpend(t *testing.T) {
	f := newLogFixture(t)
	f.start(audit.Run{Project: "/a"})
	f.check(f.db.RecordSpend(f.run.ID(), new(1.5)))
	f.start(audit.Run{Project: "/b"})
	f.check(f.db.RecordSpend(f.run.ID(), nil))

	for _, format := range []string{"text", "markdown", "csv"} {
		out, _ := f.sbx(0, "report", "--format", format)
		f.contains(out, "$1.50 in 1 run", "1 run of unknown cost")
	}
	out, _ := f.sbx(0, "report", "--json", "--project", "/a")
	f.contains(out, `"cost_usd":1.5,"runs":1,"unknown":0}]`)
	out, _ = f.sbx(0, "report", "--json", "--run", "last")
	f.contains(out, `"cost_usd":null,"runs":1,"unknown":1}]`)
	if out, _ = f.sbx(0, "report", "--run", "last"); strings.Contains(out, "$") {
		t.Errorf("an unknown cost has an amount: %s", out)
	}
}
