package cli

import (
	"strings"
	"testing"
	"time"

	"sbx/internal/audit"
)

func TestRunsShowsEachRun(t *testing.T) {
	f := newLogFixture(t)
	f.start(audit.Run{
		Name: "nightly", Project: "/p", Lists: []string{"default"}, Start: time.Now().Add(-2 * time.Hour),
		Command: []string{"claude", "-p", strings.Repeat("long ", 100)},
	})
	f.begin("a.test", audit.Request{})(audit.Completion{})
	f.begin("b.test", audit.Request{})(audit.Completion{})
	f.begin("b.test", audit.Request{})(audit.Completion{})
	f.check(f.run.End(audit.Ending{Exit: 3}))
	f.check(f.db.RecordProtectedChanges(audit.Last, []audit.ProtectedChange{{Path: ".envrc", Change: "created"}}))
	first := string(f.run.ID())
	f.start(audit.Run{Command: []string{"bash"}})

	text, _ := f.sbx(0, "runs")
	f.contains(strings.Join(strings.Fields(text), " "), first+" nightly", "2h 3 1 2 failed /p claude -p 'long", "…", "running 0 0 running bash")

	text, _ = f.sbx(0, "runs", "--json")
	finished, running, _ := strings.Cut(text, "\n")
	f.contains(finished, `"id":"`+first, `"lists":["default"]`, `"state":"finished"`, `"exit":3,"allowed":1,"denied":2`,
		`"touched":[{"path":".envrc","change":"created","moved_to":""}]`, strings.Repeat("long ", 100))
	f.contains(running, `"lists":[]`, `"state":"running"`, `"exit":null`, `"touched":[]`)
	f.check(f.run.End(audit.Ending{Exit: 0}))
}
