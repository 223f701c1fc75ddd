package web

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/web/access"
)

// askingRun starts a run that waits with one question, whose list may be "".
func askingRun(t *testing.T, r *fixture, list string) (run *audit.Recorder, question int64) {
	t.Helper()
	run, err := r.Server.DB.StartRun(audit.Run{Name: "asker", Mode: "ask", Command: []string{"curl"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = run.End(audit.Ending{Exit: 0}) })
	target, err := allowlists.ParseTarget("docs.example.com:443", 0)
	if err != nil {
		t.Fatal(err)
	}
	question, err = r.Server.DB.AddQuestion(audit.Question{
		Run: run.ID(), Target: target, Asked: time.Now(), Deadline: time.Now().Add(time.Hour),
		Dir: r.Server.Paths.Lists(), List: list, Cautions: []string{"looks like another host"}, Requests: 2,
	})
	if err != nil {
		t.Fatal(err)
	}
	return run, question
}

func wantQuestionState(t *testing.T, r *fixture, id int64, want audit.QuestionState) {
	t.Helper()
	if q, err := r.Server.DB.Question(id); err != nil || q.State != want {
		t.Errorf("the question is %q (%v), want %q", q.State, err, want)
	}
}

func TestQuestionTakesOneAnswer(t *testing.T) {
	for _, c := range []struct {
		verb, body      string
		state           audit.QuestionState
		listed, expires bool
	}{
		{"approve", ``, audit.ApprovedOnce, false, false},
		{"approve", `{"for":"run"}`, audit.ApprovedForRun, false, false},
		{"approve", `{"for":"2h"}`, audit.ApprovedOnce, true, true},
		{"approve", `{"for":"always"}`, audit.ApprovedOnce, true, false},
		{"deny", `{"for":"once"}`, audit.RefusedOnce, false, false},
		{"deny", `{"for":"run"}`, audit.RefusedForRun, false, false},
	} {
		t.Run(c.verb+c.body, func(t *testing.T) {
			r := newFixture(t)
			_, id := askingRun(t, r, allowlists.DefaultList)
			if _, got := r.call("GET", "/questions", ""); !strings.Contains(got, `"cautions":["looks like another host"]`) {
				t.Errorf("the question is not listed with its caution: %s", got)
			}
			path := fmt.Sprintf("/questions/%d/%s", id, c.verb)
			if status, got := r.call("POST", path, c.body); status != http.StatusOK || !strings.Contains(got, "docs.example.com") {
				t.Fatalf("answering: %d %s", status, got)
			}
			if status, got := r.call("POST", path, `{"for":"always"}`); status != http.StatusConflict {
				t.Errorf("a second answer: %d %s", status, got)
			}
			wantQuestionState(t, r, id, c.state)
			list, _ := os.ReadFile(filepath.Join(r.Server.Paths.Lists(), "default.toml")) // missing unless it was edited
			if text := string(list); strings.Contains(text, "docs.example.com") != c.listed || strings.Contains(text, "expires") != c.expires {
				t.Errorf("the list is now %q", text)
			}
			if _, got := r.call("GET", "/questions", ""); got != `{"questions":[]}`+"\n" {
				t.Errorf("afterwards: %s", got)
			}
		})
	}
}

func TestQuestionOutlastsBadAnswers(t *testing.T) {
	r := newFixture(t)
	_, id := askingRun(t, r, "")
	own := fmt.Sprint(id)
	for _, c := range []struct {
		id, body string
		want     int
	}{
		{"999", ``, http.StatusNotFound},
		{"0", ``, http.StatusNotFound},
		{"docs.example.com", ``, http.StatusNotFound},
		{own, `{"for":"ever"}`, http.StatusBadRequest},
		{own, `{"for":"-2h"}`, http.StatusBadRequest},
		{own, `{"fro":"run"}`, http.StatusBadRequest},
		{own, `{"for":"always"}`, http.StatusConflict}, // the run has no list
	} {
		if status, got := r.call("POST", "/questions/"+c.id+"/approve", c.body); status != c.want {
			t.Errorf("question %s with %s: %d %s, want %d", c.id, c.body, status, got, c.want)
		}
	}
	r.token = r.newToken(access.Submit)
	for _, request := range []string{"GET /now", "GET /questions", "POST /questions/" + own + "/approve", "POST /questions/" + own + "/deny"} {
		method, path, _ := strings.Cut(request, " ")
		if status, got := r.call(method, path, ""); status != http.StatusForbidden {
			t.Errorf("%s with a submit-only token: %d %s", request, status, got)
		}
	}
	wantQuestionState(t, r, id, audit.Waiting)
}
