package web

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/web/access"
)

const testOrigin = "http://127.0.0.1:7878"

// A fixture is a server with an empty home, and a client of it.
type fixture struct {
	Server *Server
	token  string // a full one, unless the test sets another

	t       testing.TB
	handler func() http.Handler
}

func newFixture(t testing.TB) *fixture {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	paths := config.Paths{Home: filepath.Join(root, "home"), Config: filepath.Join(root, "config"), State: filepath.Join(root, "state")}
	for _, dir := range []string{paths.Home, paths.Lists(), paths.State} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	settings, err := config.Load(paths.File())
	if err != nil {
		t.Fatal(err)
	}
	db, err := audit.Open(paths.Log())
	if err != nil {
		t.Fatal(err)
	}
	environ := []string{"HOME=" + paths.Home, "PATH=" + os.Getenv("PATH")}
	r := &fixture{Server: &Server{Paths: paths, Settings: settings, DB: db, Environ: environ}, t: t}
	t.Cleanup(func() { _ = r.Server.Close() })
	r.token, r.handler = r.newToken(access.Full), sync.OnceValue(r.Server.Handler)
	return r
}

func (r *fixture) newToken(scope access.Scope) string {
	r.t.Helper()
	token, err := access.At(r.Server.Paths).NewToken("test", scope)
	if err != nil {
		r.t.Fatal(err)
	}
	return token
}

// call asks for a path below /api/v1, with the fixture's token.
func (r *fixture) call(method, path, body string) (status int, reply string) {
	w := r.do(r.request(method, path, body))
	return w.Code, w.Body.String()
}

func (r *fixture) request(method, path, body string) *http.Request {
	req := httptest.NewRequest(method, testOrigin+apiRoot+path, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+r.token)
	req.Header.Set("Content-Type", "application/json")
	return req
}

func (r *fixture) do(req *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.handler().ServeHTTP(w, req)
	return w
}
