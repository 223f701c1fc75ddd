package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/internal/audit"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
	"sbx/internal/web/access"
)

const nowQuiet = `{"questions":[],"timed_out":[],"plans":[],"more_plans":0,"flows":[],"more_flows":0,"forks":[],"runs":[],"ended":[{`

func readNow(t *testing.T, r *fixture) (now nowJSON) {
	t.Helper()
	status, got := r.call("GET", "/now", "")
	if err := json.Unmarshal([]byte(got), &now); status != http.StatusOK || err != nil {
		t.Fatalf("GET /now: %d %s (%v)", status, got, err)
	}
	return now
}

func TestNowShowsWorkOnlyWhileItLasts(t *testing.T) {
	r := newFixture(t)
	run, question := askingRun(t, r, "")
	batch, endBatch, err := r.Server.DB.StartBatch(audit.Batch{Repo: "/src/shop", Forks: []audit.Fork{
		{Number: 1, Status: audit.ForkDone, Cost: new(0.25)}, {Number: 2, Status: audit.ForkRunning},
	}})
	if err != nil {
		t.Fatal(err)
	}
	now := readNow(t, r)
	endBatch()
	if len(now.Runs) != 1 || now.Runs[0].ID != run.ID() || len(now.Questions) != 1 || now.Questions[0].ID != question {
		t.Errorf("runs %+v, questions %+v", now.Runs, now.Questions)
	}
	if len(now.Forks) != 1 || now.Forks[0].ID != batch || now.Forks[0].Totals.Done != 1 {
		t.Errorf("forks %+v", now.Forks)
	}
	if err := run.End(audit.Ending{Exit: 0}); err != nil {
		t.Fatal(err)
	}
	if _, got := r.call("GET", "/now", ""); !strings.HasPrefix(got, nowQuiet) {
		t.Errorf("after all has ended: %s", got)
	}
}

func TestNowShowsTheNewestOpenPlans(t *testing.T) {
	r := newFixture(t)
	s, err := store.Open(r.Server.Paths, r.Server.Settings, sandbox.DescribeProject)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	root := filepath.Join(r.Server.Paths.Home, "cases")
	if err := os.Mkdir(root, 0o700); err != nil {
		t.Fatal(err)
	}
	plans := make([]store.Record, nowRows+2)
	for i := range plans {
		text := fmt.Sprintf(`{"root":%q,"description":"File it","operations":[{"op":"move","path":"missing","to":"f%d"}]}`, root, i)
		if plans[i], err = s.Submit(strings.NewReader(text), store.Origin{Kind: store.Host, Root: root}); err != nil {
			t.Fatal(err)
		}
	}
	if err := s.Reject(plans[nowRows+1].ID, "no"); err != nil {
		t.Fatal(err)
	}
	now := readNow(t, r)
	if len(now.Plans) != nowRows || now.MorePlans != 1 {
		t.Fatalf("%d plans and %d more", len(now.Plans), now.MorePlans)
	}
	if got, want := now.Plans[nowRows-1], plans[nowRows]; got.ID != want.ID || got.Digest != want.Digest || got.ProblemCount != 1 {
		t.Errorf("the last plan is %+v, want %s with one problem", got, want.ID)
	}
}

func TestNowShowsAGateUntilItIsRejected(t *testing.T) {
	r := newGateFixture(t)
	flows := readNow(t, r).Flows
	if len(flows) != 1 || flows[0].Gate == nil {
		t.Fatalf("flows %+v", flows)
	}
	if status, got := r.call("POST", "/flows/f1/reject", fmt.Sprintf(`{"digest":%q}`, flows[0].Gate.Digest)); status != http.StatusOK {
		t.Fatalf("rejecting: %d %s", status, got)
	}
	if _, got := r.call("GET", "/now", ""); !strings.HasPrefix(got, nowQuiet) {
		t.Errorf("afterwards: %s", got)
	}
}

func TestNowShowsQuestionsBesideDamage(t *testing.T) {
	r := newFixture(t)
	askingRun(t, r, "")
	for _, dir := range []string{"plans", "flows"} {
		if err := os.WriteFile(filepath.Join(r.Server.Paths.State, dir), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if now := readNow(t, r); len(now.Questions) != 1 || len(now.Warnings) != 2 {
		t.Errorf("questions %+v, warnings %q", now.Questions, now.Warnings)
	}
}

func TestNowWarnsOfBrokenSettings(t *testing.T) {
	r := newFixture(t)
	paths := r.Server.Paths
	if err := errors.Join(os.MkdirAll(paths.Config, 0o700), os.WriteFile(paths.File(), []byte("[plan"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if now := readNow(t, r); len(now.Warnings) != 1 || !strings.Contains(now.Warnings[0], "config.toml") {
		t.Errorf("warnings %q", now.Warnings)
	}
}

func TestHealthReadsTheLog(t *testing.T) {
	r := newFixture(t)
	r.token = r.newToken(access.Submit)
	if status, got := r.call("GET", "/health", ""); status != http.StatusOK || got != `{"status":"ok"}`+"\n" {
		t.Errorf("%d %s", status, got)
	}
	if err := r.Server.DB.Close(); err != nil {
		t.Fatal(err)
	}
	if status, got := r.call("GET", "/health", ""); status != http.StatusInternalServerError {
		t.Errorf("without a log: %d %s", status, got)
	}
}

// newCrowdedFixture has n waiting plans and n waiting flows, with long texts.
func newCrowdedFixture(tb testing.TB, n int) *fixture {
	r := newFixture(tb)
	plans, err := r.Server.openStore()
	root, long := filepath.Join(r.Server.Paths.Home, "cases"), strings.Repeat("a line of <text>\\n", 2000)
	if err := errors.Join(err, os.Mkdir(root, 0o700)); err != nil {
		tb.Fatal(err)
	}
	defer plans.Close()
	for i := range n {
		text := fmt.Sprintf(`{"root":%q,"description":"%s","operations":[{"op":"mkdir","path":"f%d"}]}`, root, long[:900], i)
		p, err := plans.Submit(strings.NewReader(text), store.Origin{Kind: store.Host, Root: root})
		flow := filepath.Join(r.Server.Paths.State, "flows", fmt.Sprint("f", i), "flow.json")
		state := strings.NewReplacer("<b>the plan</b>", long, `"Stage": "plan", "Flags"`, `"Goal": "`+long[:900]+`", "Flags"`).Replace(flowAtAGate)
		settled := time.Now().Add(-time.Minute)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(flow), 0o700), os.WriteFile(flow, []byte(state), 0o600), os.Chtimes(flow, settled, settled),
			os.Chtimes(filepath.Join(r.Server.Paths.State, "plans", string(p.ID), "record.json"), settled, settled))
		if err != nil {
			tb.Fatal(err)
		}
	}
	return r
}

func TestNowStaysSmallAndFollowsChanges(t *testing.T) {
	r := newCrowdedFixture(t, 30)
	if _, text := r.call("GET", "/now", ""); len(text) > 100_000 {
		t.Errorf("it has %d bytes", len(text))
	}
	before := readNow(t, r)
	if !before.Flows[0].GateCut || before.MoreFlows != 10 || before.MorePlans != 10 {
		t.Fatalf("cut %t, with %d more flows and %d more plans", before.Flows[0].GateCut, before.MoreFlows, before.MorePlans)
	}
	r.wantEdit("/flows/f1/reject", gateAnswer, http.StatusOK)
	r.wantEdit("/plans/"+string(before.Plans[0].ID)+"/reject", fmt.Sprintf(`{"digest":%q}`, before.Plans[0].Digest), http.StatusOK)
	if after := readNow(t, r); after.MoreFlows != 9 || after.MorePlans != 9 {
		t.Errorf("after two rejections, %d more flows and %d more plans", after.MoreFlows, after.MorePlans)
	}
}

func BenchmarkNowWith500PlansAndFlows(b *testing.B) {
	r := newCrowdedFixture(b, 500)
	began := time.Now()
	_, text := r.call("GET", "/now", "")
	first := time.Since(began)
	for b.Loop() {
		_, text = r.call("GET", "/now", "")
	}
	b.ReportMetric(first.Seconds()*1000, "first-ms")
	b.ReportMetric(float64(len(text))/1000, "kB")
}
