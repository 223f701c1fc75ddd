package web

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/flow"
	"sbx/internal/web/access"
)

const (
	gateAnswer  = `{"digest": "0123456789abcdef"}`
	flowAtAGate = `{"Version": 1, "ID": "f1", "State": "waiting", "Stage": "plan", "Flags": ["--env=KEY=hunter2"],
		"Stages": [{"Name": "plan"}], "Recipe": {"stages": [{"name": "plan"}]}, "Progress": [{}],
		"Gate": {"Stage": "plan", "Digest": "0123456789abcdef", "Text": "<b>the plan</b>\n"}}`
)

func newGateFixture(t *testing.T) *fixture {
	r := newFixture(t)
	dir := filepath.Join(r.Server.Paths.State, "flows", "f1")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "flow.json"), []byte(flowAtAGate), 0o600); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestFlowShowsItsGateAndNotItsFlags(t *testing.T) {
	r := newGateFixture(t)
	if got := replyTo[flow.JSON](r, "/flows/f1"); got.Gate == nil || got.Gate.Text != "<b>the plan</b>\n" {
		t.Errorf("got %+v", got)
	}
	for _, path := range []string{"/flows", "/flows/f1"} {
		if _, text := r.call("GET", path, ""); !strings.Contains(text, `"f1"`) || strings.Contains(text, "hunter2") {
			t.Errorf("%s: %s", path, text)
		}
	}
}

func TestGateAnswersAreBoundToTheDigest(t *testing.T) {
	for verb, answered := range map[string]func(flow.JSON) bool{
		"approve": func(f flow.JSON) bool { return f.Gate != nil && f.Gate.Approved },
		"reject":  func(f flow.JSON) bool { return f.State == flow.Rejected },
	} {
		t.Run(verb, func(t *testing.T) {
			r := newGateFixture(t)
			full := r.token
			post := func(token, body string, want int) {
				t.Helper()
				r.token = token
				status, text := r.call("POST", "/flows/f1/"+verb, body)
				r.token = full
				if done := answered(replyTo[flow.JSON](r, "/flows/f1")); status != want || done != (want == http.StatusOK) {
					t.Fatalf("%s: %d %s, answered %v; want %d", body, status, text, done, want)
				}
			}
			post(full, `{}`, http.StatusBadRequest)
			post(full, `{"digest": 1}`, http.StatusBadRequest)
			post(full, `{"digest": "0123"}`, http.StatusConflict)
			post(full, `{"digest": "fedcba9876543210"}`, http.StatusConflict)
			post(r.newToken(access.Submit), gateAnswer, http.StatusForbidden)
			post(full, gateAnswer, http.StatusOK)
		})
	}
}
