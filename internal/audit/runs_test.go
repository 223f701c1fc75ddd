package audit

import (
	"database/sql"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestRunsRoundTrip(t *testing.T) {
	db := open(t, tempPath(t))
	run := Run{
		Name: "nightly", Project: "/p", Profile: "default", Mode: "enforce", Start: time.UnixMilli(time.Now().Add(-time.Hour).UnixMilli()),
		Command: []string{"claude", "-p", "two\nlines", ""}, Lists: []string{"default", "@claude"},
	}
	r := must(db.StartRun(run))
	record(r, allowed("a.test"), denied("b.test"), denied("b.test"))
	check(r.End(Ending{Exit: 3, Outcome: OutcomeFailed}))
	touches := []ProtectedChange{{".envrc", "created", ""}, {".git/commondir", "set-aside", ".git/commondir.1"}}
	check(db.RecordProtectedChanges(r.ID(), touches))
	check(db.RecordProtectedChanges(Last, touches[:1]))

	got := must(db.Runs())[0]
	equal(t, "duration", got.Duration.Truncate(time.Hour), time.Hour)
	run.ID = r.ID()
	if want := (Summary{
		Run: run, State: Finished, Duration: got.Duration, Ending: Ending{Exit: 3, Outcome: OutcomeFailed}, Allowed: 1, Denied: 2, ProtectedChanges: touches,
	}); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	wantError(t, db.RecordProtectedChanges("nope", touches), `there is no run "nope"`)
}

func TestIDsGrowWhenTheShortOnesAreTaken(t *testing.T) {
	db := open(t, tempPath(t))
	for _, want := range []RunID{"aaaa", "aaaaa", "aaaaaa"} {
		check(db.write(func(tx *sql.Tx) error {
			id, _, err := insertRun(tx, Run{}, func(n int) string { return strings.Repeat("a", n) })
			equal(t, "ID", id, want)
			return err
		}))
	}
}

func TestSummariesDoNotScanTheRequests(t *testing.T) {
	db := open(t, tempPath(t))
	plan := func(query string) string {
		return strings.Join(must(collect(db.sql, func(rows *sql.Rows) (step string, err error) {
			err = rows.Scan(new(int), new(int), new(int), &step)
			return step, err
		}, "EXPLAIN QUERY PLAN "+query, 1)), "\n")
	}
	if got := plan(selectRuns); !strings.Contains(got, "runs") || strings.Contains(got, "requests") {
		t.Errorf("the plan for Runs is\n%s", got)
	}
	if got := plan(selectDenials(deniedRows)); !strings.Contains(got, "SEARCH requests USING INDEX denials_by_run") {
		t.Errorf("the plan for Tally is\n%s", got)
	}
}
