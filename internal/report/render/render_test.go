package render

import (
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"sbx/internal/report"
)

func TestEveryFormatEscapesAnAgentsText(t *testing.T) {
	const hostile = "=cmd()\x1b[2J\n# x `|<img src=x>[a](b);@y"
	r := report.Empty(report.Query{Project: hostile})
	r.Protected = []report.ProtectedChange{{Run: "k3f9", Project: hostile, Path: hostile, Change: "set-aside", MovedTo: hostile}}
	r.Denied = []report.Entry{{Host: hostile, Domain: hostile, Notes: []string{hostile}, Command: hostile, Siblings: 1}}
	r.Refused = []report.Refusal{{Host: hostile, Method: hostile, Path: hostile, Note: hostile}}
	r.Misdirected = []report.Misdirected{{Secret: "STRAYED", Host: hostile}}
	page := Page{Now: time.Now()}
	var text, markdown, sheet strings.Builder
	for _, err := range []error{page.Text(&text, r), page.Markdown(&markdown, r), CSV(&sheet, r)} {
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
