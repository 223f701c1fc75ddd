package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/report"
	"sbx/internal/rules"
)

func (r *fixture) writeList(name, text string) {
	r.t.Helper()
	if err := os.WriteFile(filepath.Join(r.Server.Paths.Lists(), name+".toml"), []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

func (r *fixture) decision(hostport string, when time.Time) (allowlists.Target, allowlists.Decision) {
	r.t.Helper()
	set, err := rules.LoadList(r.Server.Paths, "default")
	if err != nil {
		r.t.Fatal(err)
	}
	target, err := allowlists.ParseTarget(hostport, 443)
	if err != nil {
		r.t.Fatal(err)
	}
	return target, set.Decide(allowlists.Query{Target: target, Time: when})
}

// logTargets records a run that asked for each target some days ago, judged by the default list.
func (r *fixture) logTargets(daysAgo int, targets ...string) {
	r.t.Helper()
	when := time.Now().AddDate(0, 0, -daysAgo)
	run, err := r.Server.DB.StartRun(audit.Run{Lists: []string{"default"}, Start: when})
	if err != nil {
		r.t.Fatal(err)
	}
	for _, text := range targets {
		target, decision := r.decision(text, when)
		finish, err := run.Begin(audit.Request{Time: when, Kind: "connect", Target: target, Decision: decision})
		if err != nil {
			r.t.Fatal(err)
		}
		finish(audit.Completion{})
	}
	if err := run.End(audit.Ending{Exit: 0}); err != nil {
		r.t.Fatal(err)
	}
}

// callReady is call, repeated while the answer is not ready.
func (r *fixture) callReady(method, path, body string) (status int, text string) {
	for range 800 {
		if status, text = r.call(method, path, body); !strings.HasPrefix(text, `{"ready":false`) {
			break
		}
	}
	return status, text
}

func readyJSON[T any](r *fixture, path string) (v T) {
	r.t.Helper()
	status, text := r.callReady("GET", path, "")
	if err := json.Unmarshal([]byte(text), &v); err != nil || status != http.StatusOK {
		r.t.Fatalf("GET %s: %d %s (%v)", path, status, text, err)
	}
	return v
}

func (r *fixture) wantEdit(path, body string, want int) {
	r.t.Helper()
	if status, text := r.call("POST", path, body); status != want {
		r.t.Fatalf("POST %s %s: %d %s, want %d", path, body, status, text, want)
	}
}

func (r *fixture) wantReason(hostport string, after time.Duration, want allowlists.Reason) {
	r.t.Helper()
	if _, d := r.decision(hostport, time.Now().Add(after)); d.Reason != want {
		r.t.Fatalf("%s after %v: %s, want %s", hostport, after, d.Reason, want)
	}
}

// deniedBody returns a decision on host as the report shows it now.
func (r *fixture) deniedBody(host, ttl string) string {
	r.t.Helper()
	denied := readyJSON[struct{ Denied []reportEntry }](r, "/report").Denied
	i := slices.IndexFunc(denied, func(e reportEntry) bool { return e.Host == host })
	if i < 0 {
		r.t.Fatalf("%s is not in %+v", host, denied)
	}
	return fmt.Sprintf(`{"host":%q,"digest":%q,"ttl":%q}`, host, denied[i].Digest, ttl)
}

func TestReportDecisions(t *testing.T) {
	r := newFixture(t)
	r.logTargets(0, "a.test", "b.test", "c.test")
	a := r.deniedBody("a.test", "")
	r.wantEdit("/report/allow", a, http.StatusOK)
	r.wantEdit("/report/allow", a, http.StatusNotFound)
	r.wantEdit("/report/allow", r.deniedBody("b.test", "2h"), http.StatusOK)
	r.wantEdit("/report/deny", r.deniedBody("c.test", ""), http.StatusOK)

	r.wantReason("a.test", 3*time.Hour, allowlists.ReasonListed)
	r.wantReason("b.test", time.Hour, allowlists.ReasonListed)
	r.wantReason("b.test", 3*time.Hour, allowlists.ReasonExpired)
	r.wantReason("c.test", 0, allowlists.ReasonDenied)
	if changes, err := r.Server.DB.ListChanges(); err != nil || len(changes) != 3 || changes[0].Command != "sbx serve: allow" {
		t.Errorf("the history is %+v (%v)", changes, err)
	}
}

func TestReportAllowsOnlyWhatWasShown(t *testing.T) {
	r := newFixture(t)
	r.logTargets(0, "a.test")
	shown := r.deniedBody("a.test", "")
	r.logTargets(0, "a.test:22")
	r.wantEdit("/report/allow", shown, http.StatusConflict)
	r.wantReason("a.test:22", 0, allowlists.ReasonUnlisted)

	shown = r.deniedBody("a.test", "")
	r.logTargets(0, "a.test") // more of the same changes nothing
	r.wantEdit("/report/allow", shown, http.StatusOK)
	r.wantReason("a.test:22", 0, allowlists.ReasonListed)
}

func TestTraffic(t *testing.T) {
	r := newFixture(t)
	r.writeList("default", `allow = ["a.test"]`)
	r.logTargets(20, "a.test", "b.test")
	r.logTargets(2, "a.test", "a.test", "b.test")
	r.logTargets(0, "b.test", "b.test")
	days := readyJSON[struct{ Days []report.DayTraffic }](r, "/traffic?days=7").Days
	if len(days) != 7 {
		t.Fatalf("got %+v", days)
	}
	days = slices.DeleteFunc(days, func(d report.DayTraffic) bool { return d.Allowed+d.Denied == 0 })
	if len(days) != 2 || days[0].Allowed != 2 || days[0].Denied != 1 || days[1].Allowed != 0 || days[1].Denied != 2 {
		t.Errorf("got %+v", days)
	}
}
