package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/internal/web/access"
)

func TestRulesShowUseAndFollowEdits(t *testing.T) {
	r := newFixture(t)
	r.writeList("default", `allow = ["a.test", "b.test", {host = "c.test", methods = ["GET"]}]`+"\n"+`deny = ["d.test"]`)
	r.logTargets(40, "b.test")
	r.logTargets(1, "a.test", "a.test", "c.test", "d.test")
	use := func() string {
		var rows []string
		for _, row := range readyJSON[rulePage](r, "/rules").Rules {
			rows = append(rows, fmt.Sprint(row.Pattern, " ", row.Requests))
			if row.LastUsed.IsZero() != (row.Requests == 0) {
				t.Errorf("the last use of %s is %v", row.Scope, row.LastUsed)
			}
		}
		return strings.Join(rows, ", ")
	}
	if got := use(); got != "a.test 2, b.test 0, c.test 1, d.test 1" {
		t.Errorf("got %s", got)
	}
	r.wantEdit("/rules/remove", `{"action":"allow","rule":"c.test"}`, http.StatusNotFound)
	r.wantEdit("/rules/remove", `{"action":"allow","rule":"d.test"}`, http.StatusNotFound)
	r.wantEdit("/rules/remove?list=other", `{"action":"allow","rule":"b.test"}`, http.StatusBadRequest)
	r.wantEdit("/rules/remove", `{"action":"allow","rule":"b.test"}`, http.StatusOK)
	if got := use(); got != "a.test 2, c.test 1, d.test 1" {
		t.Errorf("got %s", got)
	}
	if _, text := r.call("POST", "/rules", `{"action":"allow","rule":"c.test"}`); !strings.Contains(text, "lifts the limits") {
		t.Errorf("no warning in %s", text)
	}
}

func TestRulesArePagedAndSearched(t *testing.T) {
	r := newFixture(t)
	var text strings.Builder
	for i := range 120 {
		fmt.Fprintf(&text, "\"h%d.test\",\n", i)
	}
	r.writeList("big", "allow = [\n"+text.String()+"]\n")
	for query, want := range map[string][2]int{"": {120, 50}, "offset=100": {120, 20}, "offset=999": {120, 0}, "q=H11": {11, 11}, "q=%25": {0, 0}} {
		if page := readyJSON[rulePage](r, "/rules?list=big&"+query); [2]int{page.Total, len(page.Rules)} != want {
			t.Errorf("%q: %d rules of %d, want %v", query, len(page.Rules), page.Total, want)
		}
	}
}

func (r *fixture) undoBody() string {
	return fmt.Sprintf(`{"id":%d}`, readyJSON[struct{ Change ruleChange }](r, "/rules/undo").Change.ID)
}

func TestUndoTakesOnlyTheChangeShown(t *testing.T) {
	r := newFixture(t)
	r.wantEdit("/rules", `{"action":"allow","rule":"a.test","ttl":"2h"}`, http.StatusOK)
	r.wantReason("a.test", 3*time.Hour, allowlists.ReasonExpired)
	first := r.undoBody()
	r.wantEdit("/rules", `{"action":"deny","rule":"b.test"}`, http.StatusOK)
	r.wantEdit("/rules/undo", first, http.StatusConflict)
	r.wantReason("b.test", 0, allowlists.ReasonDenied)
	r.wantEdit("/rules/undo", r.undoBody(), http.StatusOK)
	r.wantEdit("/rules/undo", first, http.StatusOK)
	r.wantReason("a.test", 0, allowlists.ReasonUnlisted)
	r.wantEdit("/rules/undo", first, http.StatusConflict)
}

func TestTightenAppliesOnlyTheProposalShown(t *testing.T) {
	r := newFixture(t)
	proposal := func() string {
		return fmt.Sprintf(`{"digest":%q}`, readyJSON[struct{ Digest string }](r, "/tighten").Digest)
	}
	r.writeList("default", `allow = ["a.test", "b.test", "c.test"]`)
	r.logTargets(20, "a.test")
	r.logTargets(40, "b.test")
	r.ageList("default", 60)
	shown := proposal()
	r.logTargets(0, "b.test")
	r.wantEdit("/tighten/apply", shown, http.StatusConflict)
	r.wantReason("c.test", 0, allowlists.ReasonListed)

	shown = proposal()
	r.logTargets(0, "a.test") // more evidence for the same changes
	r.wantEdit("/tighten/apply", shown, http.StatusOK)
	r.wantReason("b.test", 0, allowlists.ReasonListed)
	r.wantReason("c.test", 0, allowlists.ReasonUnlisted)
	r.wantEdit("/rules/undo", r.undoBody(), http.StatusOK)
	r.wantReason("c.test", 0, allowlists.ReasonListed)
}

func (r *fixture) ageList(name string, days int) {
	then := time.Now().AddDate(0, 0, -days)
	if err := os.Chtimes(filepath.Join(r.Server.Paths.Lists(), name+".toml"), then, then); err != nil {
		r.t.Fatal(err)
	}
}

func TestRuleRoutesRefuseBadInput(t *testing.T) {
	r := newFixture(t)
	r.writeList("broken", "allow = [")
	for _, c := range []struct{ call, body, cause string }{
		{"GET /report?since=soon", "", "since"},
		{"GET /traffic?days=0", "", "days"},
		{"GET /traffic?days=91", "", "days"},
		{"GET /rules?offset=-1", "", "offset"},
		{"GET /rules?list=../config", "", "not the name of a list"},
		{"GET /rules?list=typo", "", "typo"},
		{"GET /rules?list=broken", "", "broken.toml"},
		{"GET /tighten?list=broken", "", "broken.toml"},
		{"GET /tighten?list=@npm", "", "npm"},
		{"GET /tighten?since=2999-01-01", "", "since"},
		{"POST /report/allow", `{"host":"a.test"}`, "digest"},
		{"POST /report/allow", `{"host":"a.test","digest":"x","ttl":"-1h"}`, "ttl"},
		{"POST /report/deny", `{"host":"a.test","digest":"x","ttl":"soon"}`, "ttl"},
		{"POST /rules", `{"rule":"a.test"}`, "action"},
		{"POST /rules", `{"action":"allow"}`, ""},
		{"POST /rules", `{"action":"allow","rule":"a.test\",\"b.test"}`, ""},
		{"POST /rules", `{"action":"allow","rule":"a.test","ttl":"0s"}`, "ttl"},
		{"POST /rules", `{"action":"allow","rule":"a.test","tll":"2h"}`, "tll"},
		{"POST /rules", `{"action":"allow","rule":"a.test","list":"typo"}`, "typo"},
		{"POST /rules/remove", `[]`, "body"},
		{"POST /rules/undo", `{}`, "id"},
		{"POST /tighten/apply", `{}`, "digest"},
	} {
		method, path, _ := strings.Cut(c.call, " ")
		if status, text := r.callReady(method, path, c.body); status != http.StatusBadRequest || !strings.Contains(text, c.cause) {
			t.Errorf("%s %s: %d %s", c.call, c.body, status, text)
		}
	}
	if changes, err := r.Server.DB.ListChanges(); err != nil || len(changes) > 0 {
		t.Errorf("the history is %+v (%v)", changes, err)
	}
}

func TestSubmitTokenCannotTouchRules(t *testing.T) {
	r := newFixture(t)
	r.token = r.newToken(access.Submit)
	for _, rt := range append(r.Server.reportRoutes(), r.Server.ruleRoutes()...) {
		method, path, _ := strings.Cut(rt.pattern, " ")
		if status, text := r.call(method, path, ""); status != http.StatusForbidden {
			t.Errorf("%s: %d %s", rt.pattern, status, text)
		}
	}
}

func TestEditsTellTheTruth(t *testing.T) {
	r := newFixture(t)
	r.writeList("default", "allow = [\n  \"a.test\",\n  \"x.b.test\",\n  \"*.b.test\",\n]\n")
	r.writeList("work", `include = ["default"]`)
	expect := func(path, body string, status int, text string) {
		t.Helper()
		if got, reply := r.call("POST", path, body); got != status || !strings.Contains(reply, text) {
			t.Errorf("POST %s %s: %d %s, want %d and %q", path, body, got, reply, status, text)
		}
	}
	expect("/rules", `{"action":"allow","rule":"a.test","ttl":"2h"}`, 200, "already, with no end")
	r.wantReason("a.test", 3*time.Hour, allowlists.ReasonListed)
	expect("/rules", `{"action":"deny","rule":"api.anthropic.com"}`, 409, "no run of claude")
	expect("/rules", `{"action":"deny","rule":"api.anthropic.com","force":true,"list":"work","ttl":"1h"}`, 200, "for 1h")

	expect("/rules/remove", `{"action":"allow","rule":"x.b.test"}`, 200, "is still allowed by")
	_, reply := r.call("GET", "/rules/undo?list=work", "")
	var last struct{ Change ruleChange }
	if err := json.Unmarshal([]byte(reply), &last); err != nil || last.Change.List != "default" {
		t.Fatalf("the last change to what work includes: %s", reply)
	}
	expect("/rules/undo", fmt.Sprintf(`{"list":"work","id":%d}`, last.Change.ID), 200, "default.toml")
}
