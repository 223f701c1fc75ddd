package ask

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
)

const timeout = 10 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A fixture is a run's queue, and a person who has the same log open.
type fixture struct {
	*testing.T
	paths config.Paths
	db    *audit.DB
	run   *audit.Recorder
	queue *Queue
}

func newFixture(t *testing.T) *fixture {
	dir := t.TempDir()
	r := &fixture{T: t, paths: config.Paths{Home: dir, Config: dir, State: dir}}
	r.db = must(audit.Open(r.paths.Log()))
	own := must(audit.Open(r.paths.Log()))
	rules := must(allowlists.Watch(allowlists.Source{Dir: r.paths.Lists(), Lists: []string{"default"}}, func(error) {}))
	r.run = must(own.StartRun(audit.Run{}))
	r.queue = &Queue{DB: own, Run: r.run.ID(), Rules: rules.Current, Dir: r.paths.Lists(), Timeout: time.Minute}
	t.Cleanup(func() {
		_ = r.run.End(audit.Ending{Exit: 0}) // some tests have ended it
		rules.Close()
		own.Close()
		r.db.Close()
	})
	return r
}

// A request is one that may be held.
type request struct {
	*testing.T
	giveUp func()
	reason <-chan allowlists.Reason
}

func (r *fixture) request(target string) request {
	ctx, cancel := context.WithCancel(r.Context())
	reason, done := make(chan allowlists.Reason, 1), make(chan struct{})
	go func() {
		defer close(done)
		got, _ := r.queue.Ask(ctx, must(allowlists.ParseTarget(target, 443)))
		reason <- got
	}()
	r.Cleanup(func() { <-done })
	return request{r.T, cancel, reason}
}

func (r request) want(want allowlists.Reason) {
	r.Helper()
	select {
	case got := <-r.reason:
		if got != want {
			r.Errorf("the request ended with %q, want %q", got, want)
		}
	case <-time.After(timeout):
		r.Fatalf("the request is still held, want %q", want)
	}
}

// await returns the waiting questions, once they stand for so many requests.
func (r *fixture) await(requests int) []Question {
	r.Helper()
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		waiting, sum := must(r.db.WaitingQuestions()), 0
		for _, q := range waiting {
			sum += q.Requests
		}
		if sum == requests {
			return waiting
		}
	}
	r.Fatalf("there never were %d requests waiting", requests)
	return nil
}

func (r *fixture) answer(selector string, a Answer) error {
	found, err := Find(r.db, must(ParseSelector(selector)))
	if err != nil {
		return err
	}
	return r.give(found, a)
}

func (r *fixture) give(questions []Question, a Answer) error {
	_, _, err := Give(r.paths, r.db, questions, a)
	return err
}

func (r *fixture) wantError(err error, text string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || hint.Of(err) == "" {
		r.Errorf("got %v (hint %q), want %q and a hint", err, hint.Of(err), text)
	}
}

func (r *fixture) listFile() string { return filepath.Join(r.paths.Lists(), "default.toml") }

func TestOnceAnswersTheRequestsNowWaiting(t *testing.T) {
	r := newFixture(t)
	first, second, other := r.request("a.test"), r.request("a.test"), r.request("b.test")
	if waiting := r.await(3); len(waiting) != 2 {
		t.Fatalf("the questions are %+v", waiting)
	}
	check(r.answer("A.Test.", Answer{Approve: true}))
	later := r.request("a.test") // most likely before the queue has seen the answer
	first.want(allowlists.ReasonApproved)
	second.want(allowlists.ReasonApproved)
	waiting := r.await(2)
	if waiting[1].ID != 3 {
		t.Errorf("the questions are %+v", waiting)
	}
	check(r.answer("3", Answer{}))
	later.want(allowlists.ReasonRefused)
	other.giveUp()
	other.want(allowlists.ReasonWithdrawn)
	r.await(0)
}

func TestAnswerForTheRun(t *testing.T) {
	for approve, want := range map[bool]allowlists.Reason{true: allowlists.ReasonApproved, false: allowlists.ReasonRefused} {
		r := newFixture(t)
		secure, plain := r.request("a.test"), r.request("a.test:80")
		r.request("a.test:22")
		r.await(3)
		r.wantError(r.answer("a.test", Answer{Approve: approve}), "a.test:22 and a.test:443")
		check(r.answer("a.test:443", Answer{Approve: approve, Span: ForRun}))
		secure.want(want)
		plain.want(want)
		r.request("a.test").want(want)
		if q := r.await(1)[0]; q.Target.Port() != 22 {
			t.Errorf("the question is %+v", q)
		}
	}
}

func TestListedAnswers(t *testing.T) {
	r := newFixture(t)
	yes, no := r.request("a.test"), r.request("b.test:22")
	r.await(2)
	check(r.answer("a.test", Answer{Approve: true, Span: Listed, TTL: time.Hour}))
	check(r.answer("b.test", Answer{Span: Listed}))
	yes.want(allowlists.ReasonApproved)
	no.want(allowlists.ReasonRefused)
	rules := r.queue.Rules().Rules()
	if len(rules) != 2 || rules[0].Deny || rules[0].Expires.IsZero() || !rules[1].Deny || rules[1].Pattern.String() != "b.test:22" {
		t.Errorf("the rules are %+v", rules)
	}
	if changes := must(r.db.ListChanges()); len(changes) != 2 || changes[0].Command != "sbx ask approve" {
		t.Errorf("the history is %+v", changes)
	}
}

func TestAnAnswerOverridesNoRequestRuleOnAnotherPort(t *testing.T) {
	dir := t.TempDir()
	check(os.WriteFile(dir+"/default.toml", []byte(`allow = [{ host = "a.test:443", methods = ["GET"] }]`), 0o600))
	for host, want := range map[string]string{"a.test": "a.test:80", "b.test": "b.test"} {
		q := Question{Dir: dir, List: "default", Target: must(allowlists.ParseTarget(host, 80))}
		if got := (Answer{}).entries(newFixture(t).db, q)[0].Pattern; got.String() != want {
			t.Errorf("the entry for %s is %s, want %s", host, got, want)
		}
	}
}

func TestUneditableListLeavesTheQuestionWaiting(t *testing.T) {
	r := newFixture(t)
	r.request("a.test")
	q, always := r.await(1)[0], Answer{Approve: true, Span: Listed}
	presets, elsewhere := q, q
	presets.List, elsewhere.Dir = "", "/elsewhere"
	r.wantError(r.give([]Question{presets}, always), "only presets")
	r.wantError(r.give([]Question{elsewhere}, always), "/elsewhere")
	check(os.MkdirAll(r.paths.Lists(), 0o700))
	check(os.WriteFile(r.listFile(), []byte("allow = ["), 0o600))
	if r.answer("a.test", always) == nil {
		t.Error("a broken list was edited")
	}
	r.await(1)
}

func TestLateAnswersGrantNothing(t *testing.T) {
	for ending, end := range map[string]func(*fixture, request){
		"was withdrawn":      func(_ *fixture, req request) { req.giveUp(); req.want(allowlists.ReasonWithdrawn) },
		"its run ended":      func(r *fixture, _ request) { check(r.run.End(audit.Ending{Exit: 0})) },
		"was denied already": func(r *fixture, _ request) { check(r.answer("1", Answer{})) },
		"has timed out":      func(_ *fixture, req request) { req.want(allowlists.ReasonTimedOut) },
	} {
		r := newFixture(t)
		if ending == "has timed out" {
			r.queue.Timeout = time.Second
		}
		req := r.request("a.test")
		seen := r.await(1)
		end(r, req)
		r.await(0)
		for _, span := range []Span{Once, ForRun, Listed} {
			r.wantError(r.answer("a.test", Answer{Approve: true, Span: span}), ending)
			r.wantError(r.give(seen, Answer{Approve: true, Span: span}), ending)
		}
		if _, err := os.Stat(r.listFile()); err == nil {
			t.Errorf("a question that %s made a list", ending)
		}
		r.wantError(r.answer("2", Answer{}), "no question 2")
		r.wantError(r.answer("a.test:22", Answer{}), "no question about a.test:22")
	}
}

func TestQuestionOutlastsAllButItsLastRequest(t *testing.T) {
	r := newFixture(t)
	first, second := r.request("a.test"), r.request("a.test")
	r.await(2)
	first.giveUp()
	r.await(1)
	check(r.answer("1", Answer{Approve: true}))
	second.want(allowlists.ReasonApproved)
}

func TestBounds(t *testing.T) {
	r := newFixture(t)
	first := r.request("h0.test")
	for i := 1; i < maxQuestions; i++ {
		r.request(fmt.Sprintf("h%d.test", i))
	}
	r.await(maxQuestions)
	r.request("more.test").want(allowlists.ReasonTooManyQuestions)
	for range maxHeld - maxQuestions {
		r.request("h0.test")
	}
	r.await(maxHeld)
	r.request("h1.test").want(allowlists.ReasonTooManyQuestions)

	check(r.answer("h0.test", Answer{}))
	first.want(allowlists.ReasonRefused)
	r.request("more.test") // there is room again
	r.await(maxQuestions)
}

func TestBrokenLogDenies(t *testing.T) {
	r := newFixture(t)
	held := r.request("a.test")
	r.await(1)
	dir := filepath.Dir(r.paths.Log())
	check(os.Rename(dir, filepath.Join(t.TempDir(), "gone")))
	check(os.WriteFile(dir, nil, 0o600)) // so that no new log can begin
	r.request("b.test").want(allowlists.ReasonAskFailed)
	r.request("a.test").want(allowlists.ReasonAskFailed)
	held.want(allowlists.ReasonAskFailed)
}

func TestOldQuestionsAreClearedAndTheirIDsNotReused(t *testing.T) {
	r := newFixture(t)
	then := time.Now().Add(-48 * time.Hour)
	must(r.db.AddQuestion(Question{Run: r.run.ID(), Target: must(allowlists.ParseTarget("a.test", 443)), Asked: then, Deadline: then}))
	r.wantError(r.answer("1", Answer{}), "has timed out")
	r.request("a.test")
	if q := r.await(1)[0]; q.ID != 2 {
		t.Errorf("the question is %+v", q)
	}
	r.wantError(r.answer("1", Answer{}), "no question 1")
}

func TestAnnounceNamesTheCommandAndTheCaution(t *testing.T) {
	r := newFixture(t)
	notices := make(chan string, 4)
	defer Announce(r.db, "other", func(text string) { t.Errorf("another run was told %q", text) }, nil)()
	defer Announce(r.db, r.run.ID(), func(text string) { notices <- text }, nil)()
	r.request("[2001:db8::1]")
	select {
	case text := <-notices:
		if !strings.Contains(text, "sbx ask approve '[2001:db8::1]:443'") || !strings.Contains(text, "bare address") {
			t.Errorf("the notice is %q", text)
		}
	case <-time.After(timeout):
		t.Error("there was no notice")
	}
}

// A log that takes the place of a lost one counts its questions from 1 again.
func TestAnAnswerInANewLogIsNotForAnOldQuestion(t *testing.T) {
	r := newFixture(t)
	held := r.request("a.test")
	q := r.await(1)[0]

	func() {
		r.queue.mu.Lock() // so that the queue never finds the ID missing
		defer r.queue.mu.Unlock()
		check(os.Remove(r.paths.Log()))
		q.Target = must(allowlists.ParseTarget("b.test", 443))
		_, _ = r.queue.DB.AddQuestion(q) // which notices the loss
		if id := must(r.queue.DB.AddQuestion(q)); id != q.ID {
			t.Fatalf("the new question is %d, and the old one %d", id, q.ID)
		}
		must(r.queue.DB.CloseQuestion(q.ID, audit.ApprovedForRun))
	}()
	held.want(allowlists.ReasonAskFailed)
}
