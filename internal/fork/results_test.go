package fork

import (
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/audit"
	"sbx/internal/fork/box"
)

func TestJudge(t *testing.T) {
	for i, c := range []struct {
		outcome box.Outcome
		result  *headless.Result
		want    audit.ForkStatus
	}{
		{box.Outcome{}, nil, audit.ForkDone},
		{box.Outcome{Code: 124}, nil, audit.ForkFailed},
		{box.Outcome{Code: 124, TimedOut: true}, nil, audit.ForkTimedOut},
		{box.Outcome{}, &headless.Result{End: headless.Finished}, audit.ForkDone},
		{box.Outcome{}, &headless.Result{End: headless.Failed}, audit.ForkFailed},
		{box.Outcome{}, &headless.Result{End: headless.NoResult}, audit.ForkFailed},
		{box.Outcome{Stopped: true}, &headless.Result{End: headless.Failed}, audit.ForkStopped},
		{box.Outcome{Code: 1}, &headless.Result{End: headless.OutOfTurns}, audit.ForkOutOfTurns},
		{box.Outcome{Code: 1}, &headless.Result{End: headless.OutOfBudget}, audit.ForkOutOfBudget},
	} {
		got, cause := judge(c.outcome, c.result, time.Minute)
		if got != c.want || (cause == "") != (got == audit.ForkDone || got == audit.ForkStopped) {
			t.Errorf("case %d: got %s (%q), want %s", i, got, cause, c.want)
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

func TestTotalsAndMessage(t *testing.T) {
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
	if m := message(b); !strings.Contains(m.Text, "1 of 3 forks done") || strings.Contains(m.Title+m.Text, "chosen") || len(m.Hosts) != 1 {
		t.Errorf("the message is %+v", m)
	}
}
