package cli

import (
	"strings"
	"testing"

	"sbx/internal/audit"
)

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
