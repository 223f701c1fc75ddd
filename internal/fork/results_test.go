package fork

import (
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/audit"
	"sbx/internal/job"
)

func TestFailureCause(t *testing.T) {
	silent := &headless.Result{End: headless.NoResult, Text: "no result"}
	for _, c := range []struct {
		result job.AgentResult
		want   string
	}{
		{job.AgentResult{Status: job.Done}, ""},
		{job.AgentResult{Status: job.Stopped, Agent: silent}, ""},
		{job.AgentResult{Status: job.Failed, Result: job.Result{Code: 124}}, "it exited with code 124"},
		{job.AgentResult{Status: job.TimedOut}, "it ran for longer than 1m"},
		{job.AgentResult{Status: job.Failed, Agent: silent}, "no result"},
		{job.AgentResult{Status: job.Failed, Agent: silent, LastStderr: "bad flag"}, "no result: bad flag"},
		{job.AgentResult{Status: job.OutOfTurns, Agent: &headless.Result{}}, "it used up its turns"},
		{job.AgentResult{Status: job.OutOfBudget, Agent: &headless.Result{}}, "it used up its budget"},
	} {
		if got := failureCause(c.result, time.Minute); got != c.want {
			t.Errorf("%s: got %q, want %q", c.result.Status, got, c.want)
		}
	}
}

func TestAJobsStatusIsAForksStatus(t *testing.T) {
	for status, want := range map[job.Status]audit.ForkStatus{
		job.Done: audit.ForkDone, job.Failed: audit.ForkFailed, job.TimedOut: audit.ForkTimedOut, job.Stopped: audit.ForkStopped,
		job.OutOfTurns: audit.ForkOutOfTurns, job.OutOfBudget: audit.ForkOutOfBudget,
	} {
		if audit.ForkStatus(status) != want {
			t.Errorf("%q is not %q", status, want)
		}
	}
}

func TestRank(t *testing.T) {
	pass, fail, done := new(0), new(1), audit.ForkDone
	forks := []audit.Fork{
		{Status: done},
		{Status: done, CheckExit: fail, Files: 1, Added: 1},
		{Status: done, CheckExit: pass},
		{Status: audit.ForkOutOfTurns, CheckExit: pass, Files: 1, Added: 1},
		{Status: done, CheckExit: pass, Files: 1, Added: 1, Removed: 9, Cost: new(.1)},
		{Status: done, CheckExit: pass, Files: 1, Added: 5},
		{Status: done, CheckExit: pass, Files: 1, Added: 5, Cost: new(2.)},
		{Status: done, CheckExit: pass, Files: 1, Added: 5, Cost: new(1.)},
	}
	rank(forks)
	var got []int
	for _, f := range forks {
		got = append(got, f.Rank)
	}
	if want := []int{0, 7, 6, 5, 4, 3, 2, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTotalsAndNotification(t *testing.T) {
	start := time.Unix(1000, 0)
	b := audit.Batch{ID: "m2x7", Forks: []audit.Fork{
		{Status: audit.ForkDone, Agent: "claude", Run: "a", Cost: new(.5), Turns: 2, Started: start, Duration: time.Minute, Denied: []string{"chosen.test:443"}},
		{Status: audit.ForkTimedOut, Agent: "claude", Run: "b", Turns: 3, Started: start.Add(time.Second), Duration: time.Hour, Denied: []string{"chosen.test:443"}, Error: "chosen"},
		{Status: audit.ForkSkipped, Agent: "claude"},
	}}
	want := Total{Forks: 3, Done: 1, Turns: 5, Cost: .5, KnownCosts: 1, UnknownCosts: 1, Duration: time.Hour + time.Second, Denied: 1}
	if got := Totals(b); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if m := notification(b); !strings.Contains(m.Text, "1 of 3 forks done") || strings.Contains(m.Title+m.Text, "chosen") || len(m.Hosts) != 1 {
		t.Errorf("the message is %+v", m)
	}
}
