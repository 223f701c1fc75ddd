package web

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/internal/web/access"
)

func TestEveryRouteTakesAToken(t *testing.T) {
	forSubmitters := []string{"GET /health", "POST /plans", "GET /plans/{id}", "POST /plans/{id}/validate"}
	r := newFixture(t)
	submit := r.newToken(access.Submit)
	code := r.loginCode()
	wildcard := regexp.MustCompile(`\{.*?\}`)
	for _, rt := range r.Server.routes() {
		method, path, _ := strings.Cut(wildcard.ReplaceAllString(rt.pattern, "1"), " ")
		// A request that is let in fails on its body's type, so no route runs.
		const letIn = http.StatusUnsupportedMediaType
		check := func(what, query, header, value string, want int) {
			t.Helper()
			req := r.request(method, path+query, "text")
			req.Header = http.Header{header: {value}}
			r.Server.badTokens.count = 0
			if w := r.do(req); w.Code != want {
				t.Errorf("%s with %s: %d, want %d", rt.pattern, what, w.Code, want)
			}
		}
		check("a full token", "", "Authorization", "Bearer "+r.token, letIn)
		check("no token", "", "Accept", "*/*", 401)
		check("an empty token", "", "Authorization", "Bearer ", 401)
		check("a wrong token", "", "Authorization", "Bearer "+r.token+"A", 401)
		check("a login code", "", "Authorization", "Bearer "+code, 401)
		check("a cookie", "", "Cookie", "token="+r.token+"; sbx.token="+r.token+"; session="+r.token, 401)
		check("a token in the query", "?token="+r.token+"&access_token="+r.token, "Accept", "*/*", 401)
		want := http.StatusForbidden
		if rt.needs == access.Submit && slices.Contains(forSubmitters, rt.pattern) {
			want = letIn
		}
		check("a submit-only token", "", "Authorization", "Bearer "+submit, want)
	}
}

func TestLoginAndLogout(t *testing.T) {
	r := newFixture(t)
	body := `{"code":"` + r.loginCode() + `"}`
	r.token = ""
	w := r.do(r.request("POST", "/login", body))
	var session struct{ Token string }
	if err := json.Unmarshal(w.Body.Bytes(), &session); err != nil || w.Code != http.StatusOK {
		t.Fatalf("login: %d %s", w.Code, w.Body)
	}
	if cookie := w.Header().Get("Set-Cookie"); cookie != "" {
		t.Errorf("login sets the cookie %s", cookie)
	}
	r.wantStatus("a code's second use", "/login", body, 401)
	r.token = session.Token
	r.wantStatus("a session", "/logout", "{}", 200)
	r.wantStatus("an ended session", "/logout", "{}", 401)
}

func TestFailedLoginsAreLimitedAndLockNoTokenOut(t *testing.T) {
	r := newFixture(t)
	valid, login := r.token, `{"code":"`+r.loginCode()+`"}`
	r.token = "wrong"
	r.Server.badLogins.since = time.Now().Add(time.Hour) // so that the window outlasts the test
	r.Server.badTokens.since = r.Server.badLogins.since
	for range maxFailures {
		r.wantStatus("a wrong code", "/login", `{"code":"wrong"}`, 401)
		r.wantStatus("a wrong token", "/logout", "", 401)
	}
	r.wantStatus("a code past the limit", "/login", login, 429)
	r.wantStatus("a wrong token past the limit", "/logout", "", 429)
	r.token = valid
	r.wantStatus("a valid token past the limit", "/logout", "", 200)
	r.Server.badLogins.since = time.Now().Add(-failureWindow)
	r.wantStatus("the same code a minute later", "/login", login, 200)
}

func (r *fixture) loginCode() string {
	r.t.Helper()
	code, err := access.At(r.Server.Paths).NewCode()
	if err != nil {
		r.t.Fatal(err)
	}
	return code
}

// wantStatus posts body.
func (r *fixture) wantStatus(what, path, body string, want int) {
	r.t.Helper()
	if status, reply := r.call("POST", path, body); status != want {
		r.t.Errorf("%s: %d %s, want %d", what, status, reply, want)
	}
}
