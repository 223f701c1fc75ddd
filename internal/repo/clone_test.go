package repo

import (
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/dev/testnet"
)

func TestAFetchNeverTouchesAResult(t *testing.T) {
	w := newFixture(t)
	r, s := w.open("file://" + w.source)
	dir := w.checkout(r, s)
	tip := w.commit(dir, "mine", "")
	_, err := r.Receive(t.Context(), s, w.pack(dir, s, tip), tip, t.TempDir(), "result")
	w.must(err)
	newer := w.commit(w.source, "theirs", "")
	w.git(w.source, "branch", "result")
	again, s := w.open("file://" + w.source + "/")
	w.same(again.Dir, r.Dir)
	w.same(string(s.Commit)+" "+s.Branch, string(newer)+" main")
	w.same(w.git(r.Dir, "rev-parse", "result"), string(tip))

	byPath, s := w.open(r.Dir)
	w.same(byPath.GitDir+string(s.Commit), r.GitDir+string(newer))
}

func TestParseAddress(t *testing.T) {
	for where, want := range map[string]string{
		"https://me:secret@example.com/a.git": "https://example.com/a.git",
		"https://secret@example.com/a":        "https://example.com/a",
		"ssh://git:secret@example.com:22/a":   "ssh://git@example.com:22/a",
		"git@example.com:a/b.git":             "git@example.com:a/b.git",
		"git@[::1]:a":                         "git@[::1]:a",
		"ext::sh -c secret":                   "",
		"--upload-pack=secret:x":              "",
		"ssh://-oProxyCommand=secret/a":       "",
		"git@-secret:a":                       "",
		"me:secret@example.com:a":             "",
		"https://me:se/cret@example.com/a":    "",
		"https://me:123/secret@example.com/a": "",
		"https://me:secret%0a@example.com/a":  "",
		"https://example.com/a?token=secret":  "",
		"ftp://me:secret@example.com/a":       "",
	} {
		a, err := parseAddress(where)
		if a.url != want || (err != nil) != (want == "") || strings.Contains(fmt.Sprint(err), "cret") {
			t.Errorf("%s: got %q, %v", where, a.url, err)
		}
	}
}

func TestCredentialsReachOnlyTheirHostAndNoFile(t *testing.T) {
	w := newFixture(t)
	w.git(w.root, "config", "--global", "credential.helper", "store")
	backend := &cgi.Handler{Path: testnet.Program(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + w.root, "GIT_HTTP_EXPORT_ALL=1"}}
	const secret = "a-made-up-token-of-some-length"
	private := http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) {
		if user, password, _ := req.BasicAuth(); password != secret && user != secret {
			rw.Header().Set("WWW-Authenticate", "Basic")
			rw.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(rw, req)
	})
	server := httptest.NewTLSServer(private)
	defer server.Close()
	mover := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) {
		http.Redirect(rw, req, server.URL+req.URL.RequestURI(), http.StatusFound)
	}))
	defer mover.Close()
	w.env = append(w.env, "GIT_SSL_CAINFO="+w.write(w.root, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))))
	host, token := server.Listener.Addr().String(), "GH_ENTERPRISE_TOKEN="+secret

	_, err := w.tryOpen(server.URL+"/source", token)
	w.refused(err, "prompts disabled")
	_, err = w.tryOpen(server.URL+"/source", "GITHUB_TOKEN="+secret, "GH_HOST="+host)
	w.refused(err, "prompts disabled")
	_, err = w.tryOpen(mover.URL+"/source", token, "GH_HOST="+mover.Listener.Addr().String())
	w.refused(err, "prompts disabled")
	_, err = w.tryOpen("https://me:" + secret + "@" + host + "/missing")
	if w.refused(err, "not found"); strings.Contains(fmt.Sprint(err), secret) {
		t.Errorf("the error tells the secret: %v", err)
	}
	w.open(server.URL+"/source", token, "GH_HOST="+host)
	for _, login := range []string{"me:" + secret, secret} {
		r, _ := w.open("https://" + login + "@" + host + "/source")
		w.same(r.URL, server.URL+"/source")
	}
	w.must(filepath.WalkDir(w.root, func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), secret) {
			t.Errorf("%s holds the secret", path)
		}
		return err
	}))
}
