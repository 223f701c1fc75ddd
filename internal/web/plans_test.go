package web

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"sbx/internal/config"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
	"sbx/internal/web/access"
)

const (
	planOldText = "the client's private notes\n"
	planRewrite = `{"root": "~/cases", "operations": [{"op": "write", "path": "notes", "content": "new\n", "overwrite": true}]}`
)

// A planFixture has one allowed root, with the file notes in it.
type planFixture struct {
	*fixture
	notes string
}

func newPlanFixture(t *testing.T) planFixture {
	r := planFixture{fixture: newFixture(t)}
	r.notes = filepath.Join(r.Server.Paths.Home, "cases", "notes")
	r.save(r.notes, planOldText)
	r.save(r.Server.Paths.File(), "[plan]\nroots = [\"~/cases\"]\n")
	return r
}

func (r planFixture) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r planFixture) save(file, text string) {
	r.t.Helper()
	r.check(os.MkdirAll(filepath.Dir(file), 0o700))
	r.check(os.WriteFile(file, []byte(text), 0o600))
}

func (r planFixture) holds(file, want string) {
	r.t.Helper()
	if got, err := os.ReadFile(file); err != nil || string(got) != want {
		r.t.Errorf("%s holds %q (%v), want %q", file, got, err, want)
	}
}

// expect makes a call such as "GET /plans", whose reply must have the status and the text.
func (r planFixture) expect(call, body string, status int, text string) string {
	r.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	got, answer := r.call(method, path, body)
	if got != status || !strings.Contains(answer, text) {
		r.t.Fatalf("%s: got %d %s, want %d with %q", call, got, answer, status, text)
	}
	return answer
}

// submit returns the plan's path, and a body with its digest.
func (r planFixture) submit(text string) (path, seen string) {
	r.t.Helper()
	var v store.Verdict
	r.check(json.Unmarshal([]byte(r.expect("POST /plans", text, http.StatusCreated, `"origin":"api"`)), &v))
	return "/plans/" + string(v.ID), fmt.Sprintf(`{"digest": %q}`, v.Digest)
}

func TestAPlanIsAppliedAndRolledBack(t *testing.T) {
	r := newPlanFixture(t)
	r.expect("GET /plans", "", 200, `"plans":[]`)
	path, seen := r.submit("\ufeff" + planRewrite)
	r.expect("GET /plans", "", 200, `"state":"pending"`)
	r.expect("GET "+path, "", 200, `"effect":"overwritten"`)
	r.expect("POST "+path+"/validate", "", 200, `"valid":true,"problems":[]`)
	r.expect("POST "+path+"/rollback", seen, 409, "its state is pending")
	r.expect("POST "+path+"/approve", seen, 200, `"state":"approved"`)
	r.holds(r.notes, planOldText)
	r.expect("POST "+path+"/apply", seen, 200, `"state":"applied"`)
	r.holds(r.notes, "new\n")
	r.expect("POST "+path+"/apply", seen, 409, "already applied")
	r.expect("POST "+path+"/validate", "", 409, "its state is applied")
	r.expect("POST "+path+"/rollback", seen, 200, `"state":"rolled-back"`)
	r.holds(r.notes, planOldText)
}

func TestARollbackOverLaterEditsMustBeForced(t *testing.T) {
	r := newPlanFixture(t)
	path, seen := r.submit(planRewrite)
	r.expect("POST "+path+"/apply", seen, 200, `"state":"applied"`)
	r.save(r.notes, "a later edit")
	r.expect("POST "+path+"/rollback", seen, 409, `"conflicts":["notes"]`)
	r.holds(r.notes, "a later edit")

	var forced struct{ Kept []string }
	answer := r.expect("POST "+path+"/rollback", strings.Replace(seen, "{", `{"force": true, `, 1), 200, `"state":"rolled-back"`)
	r.check(json.Unmarshal([]byte(answer), &forced))
	if len(forced.Kept) != 1 {
		t.Fatalf("kept %q, want one file", forced.Kept)
	}
	r.holds(forced.Kept[0], "a later edit")
	r.holds(r.notes, planOldText)
}

func TestPlanWorkOutlivesTheConnection(t *testing.T) {
	r := newPlanFixture(t)
	path, seen := r.submit(planRewrite)
	dropped, drop := context.WithCancel(t.Context())
	drop()
	r.do(r.request("POST", path+"/apply", seen).WithContext(dropped))
	r.holds(r.notes, "new\n")
	r.do(r.request("POST", path+"/rollback", seen).WithContext(dropped))
	r.holds(r.notes, planOldText)
}

func TestADecisionOnAPlanNeedsItsDigest(t *testing.T) {
	r := newPlanFixture(t)
	path, seen := r.submit(planRewrite)
	_, other := r.submit(strings.Replace(planRewrite, "new", "other", 1))
	for _, verb := range []string{"approve", "apply", "reject", "rollback"} {
		r.expect("POST "+path+"/"+verb, "", 400, "digest is missing")
		r.expect("POST "+path+"/"+verb, `{"digets": "x"}`, 400, "digets")
		r.expect("POST "+path+"/"+verb, other, 409, "does not have that digest")
		r.expect("POST /plans/last/"+verb, other, 404, "there is no plan")
	}
	r.expect("GET "+path, "", 200, `"state":"pending"`)
	r.expect("POST "+path+"/reject", strings.Replace(seen, "{", `{"reason": "no", `, 1), 200, `"reason":"no"`)
	r.expect("POST "+path+"/apply", seen, 409, "its state is rejected")
	r.holds(r.notes, planOldText)
}

func TestOnlyTheFirstPendingPlanIsAnnounced(t *testing.T) {
	var messages atomic.Int32
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { messages.Add(1) }))
	defer hook.Close()
	r := newPlanFixture(t)
	r.save(r.Server.Paths.File(), fmt.Sprintf("[plan]\nroots = [\"~/cases\"]\n[notify]\nwebhook = %q\n", hook.URL))
	var err error
	r.Server.Settings, err = config.Load(r.Server.Paths.File())
	r.check(err)

	path, seen := r.submit(planRewrite)
	r.expect("POST "+path+"/reject", seen, 200, "rejected")
	r.submit(planRewrite)
	r.submit(planRewrite)
	if got := messages.Load(); got != 2 {
		t.Errorf("got %d messages, want one each for the first two plans", got)
	}
}

func TestBadPlansAreRefused(t *testing.T) {
	r := newPlanFixture(t)
	r.save(filepath.Join(r.Server.Paths.Home, "other", "notes"), planOldText)
	for _, root := range []string{"~/other", "~/missing", "~/cases/..", "/"} {
		r.expect("POST /plans", strings.Replace(planRewrite, "~/cases", root, 1), 400, "not among the roots")
	}
	r.expect("POST /plans", strings.Replace(planRewrite, "~/cases", ".", 1), 400, "not a full path")
	r.expect("POST /plans", "", 400, "")
	r.expect("POST /plans", planRewrite[:40], 400, `"problems":[{`)
	r.expect("POST /plans", strings.Repeat(" ", maxPlanBody+1), 413, "limit")
	r.expect("GET /plans", "", 200, `"plans":[]`)
	r.expect("GET /plans?before=x", "", 400, "there is no plan")
	r.expect("GET /plans/..%2f.locks", "", 404, "there is no plan")

	path, seen := r.submit(planRewrite)
	r.expect("GET "+path+"?full=very", "", 400, "true or false")
	r.save(r.Server.Paths.File(), "")
	r.expect("POST "+path+"/validate", "", 200, `"valid":false`)
	r.expect("POST "+path+"/apply", seen, 409, "not among the roots")
	r.holds(r.notes, planOldText)
}

func TestASubmitOnlyTokenOnlyProposes(t *testing.T) {
	r := newPlanFixture(t)
	plans, err := store.Open(r.Server.Paths, r.Server.Settings, sandbox.DescribeProject)
	r.check(err)
	defer plans.Close()
	local, err := plans.Submit(strings.NewReader(planRewrite), store.Origin{Kind: store.Host, Root: filepath.Dir(r.notes)})
	r.check(err)
	localPath := "/plans/" + string(local.ID)

	full := r.token
	r.token = r.newToken(access.Submit)
	path, seen := r.submit(planRewrite)
	r.expect("POST "+path+"/validate", "", 200, `"valid":true`)
	for _, query := range []string{"", "?full=true"} {
		if answer := r.expect("GET "+path+query, "", 200, "+new"); strings.Contains(answer, "private") || strings.Contains(answer, `"loss"`) {
			t.Errorf("the reply tells of the host's file: %s", answer)
		}
	}
	for _, verb := range []string{"approve", "apply", "reject", "rollback"} {
		r.expect("POST "+path+"/"+verb, seen, 403, "")
	}
	r.expect("GET /plans", "", 403, "")
	r.expect("GET "+localPath, "", 404, "there is no plan")
	r.expect("POST "+localPath+"/validate", "", 404, "there is no plan")
	r.holds(r.notes, planOldText)

	r.token = full
	r.expect("GET "+path, "", 200, "private")
	r.expect("GET "+localPath, "", 200, `"origin":"host"`)
	if answer := r.expect("GET /plans?before="+filepath.Base(path), "", 200, string(local.ID)); strings.Contains(answer, `"api"`) {
		t.Errorf("the page before the second plan has that plan: %s", answer)
	}
	r.expect("POST "+path+"/apply", seen, 200, `"state":"applied"`)
}
