package web

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
)

// replyTo decodes the answer to a GET that must succeed.
func replyTo[T any](r *fixture, path string) (value T) {
	r.t.Helper()
	status, text := r.call("GET", path, "")
	if err := json.Unmarshal([]byte(text), &value); err != nil || status != http.StatusOK {
		r.t.Fatalf("GET %s: %d %s (%v)", path, status, text, err)
	}
	return value
}

// finishedRun logs a GET of each "host/path". Hosts that begin with "no" are denied.
func (r *fixture) finishedRun(urls ...string) string {
	r.t.Helper()
	recorder, err := r.Server.DB.StartRun(audit.Run{Command: []string{"make"}})
	if err != nil {
		r.t.Fatal(err)
	}
	for _, url := range urls {
		host, path, _ := strings.Cut(url, "/")
		target, err := allowlists.ParseTarget(host, 80)
		if err != nil {
			r.t.Fatal(err)
		}
		decision, outcome := allowlists.Decision{Verdict: allowlists.Allowed, Reason: allowlists.ReasonListed}, audit.Completion{BytesUp: 10, BytesDown: 200}
		if strings.HasPrefix(host, "no") {
			decision, outcome = allowlists.Decision{Verdict: allowlists.Denied, Reason: allowlists.ReasonUnlisted}, audit.Completion{}
		}
		finish, err := recorder.Begin(audit.Request{Time: time.Now(), Kind: "http", Target: target, Decision: decision, Method: "GET", Path: "/" + path})
		if err != nil {
			r.t.Fatal(err)
		}
		finish(outcome)
	}
	if err := recorder.End(audit.Ending{Exit: 0}); err != nil {
		r.t.Fatal(err)
	}
	return string(recorder.ID())
}

func TestRunsArePagedNewestFirst(t *testing.T) {
	r := newFixture(t)
	if _, text := r.call("GET", "/runs", ""); text != `{"runs":[],"next":""}`+"\n" {
		t.Errorf("an empty log gives %s", text)
	}
	want := []string{r.finishedRun(), r.finishedRun(), r.finishedRun(), r.finishedRun()}
	slices.Reverse(want)
	first := replyTo[runPage](r, "/runs?limit=2")
	r.finishedRun() // it must not shift the second page
	second := replyTo[runPage](r, "/runs?limit=2&cursor="+first.Next)
	var got []string
	for _, run := range slices.Concat(first.Runs, second.Runs) {
		got = append(got, string(run.ID))
	}
	if !slices.Equal(got, want) || second.Next != "" {
		t.Errorf("got %v and next %q, want %v and the end", got, second.Next, want)
	}
}

func TestRunHasItsHostsAndBytes(t *testing.T) {
	r := newFixture(t)
	id := r.finishedRun("no.test/", "a.test/1", "a.test/2")
	r.finishedRun("a.test/3")
	got := replyTo[runDetails](r, "/runs/"+id)
	want := []audit.HostTotal{{Host: "a.test", Port: 80, Allowed: 2, BytesUp: 20, BytesDown: 400}, {Host: "no.test", Port: 80, Denied: 1}}
	if !slices.Equal(got.Hosts, want) || got.BytesUp != 20 || got.BytesDown != 400 || got.Denied != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestRequestsAreSearchedAndPaged(t *testing.T) {
	r := newFixture(t)
	id := r.finishedRun("a.test/One", "no.test/two", "b.test/50%", "a.test/four")
	r.finishedRun("a.test/five")
	silent := r.finishedRun()
	for query, want := range map[string]string{
		"":                           "/five /four /50% /two /One",
		"run=" + id:                  "/four /50% /two /One",
		"run=" + id + "&q=A.test:80": "/four /One",
		"run=" + silent:              "",
		"q=get+/one":                 "/One",
		"q=%25":                      "/50%",
		"q='+OR+1=1+--":              "",
		"denied=true":                "/two",
	} {
		var got []string
		for cursor, pages := "", 0; pages == 0 || cursor != "" && pages < 10; pages++ {
			page := replyTo[requestPage](r, "/requests?limit=2&"+query+"&cursor="+cursor)
			for _, request := range page.Requests {
				got = append(got, request.Path)
			}
			cursor = page.Next
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q found %q, want %q", query, got, want)
		}
	}
}

func TestBadLookUpsNameTheCause(t *testing.T) {
	r := newFixture(t)
	for _, c := range []struct {
		path   string
		status int
		cause  string
	}{
		{"/runs?limit=0", 400, "from 1 to 500"},
		{"/runs?limit=501", 400, "from 1 to 500"},
		{"/runs?cursor=-1", 400, "not a cursor"},
		{"/runs/nope", 404, "no run"},
		{"/requests?cursor=99999999999999999999", 400, "not a cursor"},
		{"/requests?denied=perhaps", 400, "true or false"},
		{"/requests?run=", 400, "run is empty"},
		{"/requests?run=nope", 404, "no run"},
		{"/requests?q=" + strings.Repeat("x", maxSearchText+1), 400, "longer than"},
		{"/forks/nope", 404, "no batch"},
		{"/forks/last/1/log", 404, "nothing has been forked"},
		{"/forks/last/one/diff", 400, "not the number"},
		{"/flows/nope", 404, "no flow"},
		{"/flows/last", 404, "no flows"},
		{"/flows/..%2Fflows", 404, "no flow"},
		{"/flows/a%00b", 404, "no flow"},
		{"/flows/" + strings.Repeat("x", 300), 404, "no flow"},
	} {
		if status, text := r.call("GET", c.path, ""); status != c.status || !strings.Contains(text, c.cause) {
			t.Errorf("GET %.50s: %d %s; want %d and %q", c.path, status, text, c.status, c.cause)
		}
	}
}

func TestRunsAreFiltered(t *testing.T) {
	r := newFixture(t)
	denied := r.finishedRun("no.test/")
	r.finishedRun("a.test/")
	failed, err := r.Server.DB.StartRun(audit.Run{Project: "/src/Shop", Command: []string{"npm", "test", ">out"}})
	_, liveErr := r.Server.DB.StartRun(audit.Run{Command: []string{"sleep"}})
	if err := errors.Join(err, liveErr, failed.End(audit.Ending{Exit: 1})); err != nil {
		t.Fatal(err)
	}
	for query, want := range map[string]string{"only=denied": denied, "only=failed": string(failed.ID()), "q=shop+>out": string(failed.ID()), "only=changed": ""} {
		var got string
		for _, run := range replyTo[runPage](r, "/runs?"+query).Runs {
			got += string(run.ID)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
}

func TestAnUnchangedReplyIsNotSentAgain(t *testing.T) {
	r := newFixture(t)
	again := r.request("GET", "/runs", "")
	again.Header.Set("If-None-Match", r.do(r.request("GET", "/runs", "")).Header().Get("ETag"))
	unchanged := r.do(again).Code
	r.finishedRun()
	if changed := r.do(again).Code; unchanged != http.StatusNotModified || changed != http.StatusOK {
		t.Errorf("got %d, and after a run %d", unchanged, changed)
	}
}
