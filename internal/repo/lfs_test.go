package repo

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sbx/internal/dev/testnet"
)

// The server knows nothing of git, so each push ends in an error.
func TestLFSUploadUsesTheTokenAndLogsNoSecret(t *testing.T) {
	testnet.Program(t, "git-lfs")
	w := newFixture(t)
	w.git(w.source, "lfs", "install", "--local")
	w.git(w.source, "lfs", "track", "*.bin")
	w.git(w.source, "config", "lfs.transfer.maxretries", "1")
	tip := w.commit(w.source, "a.bin", "data\n")

	var uploaded atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) {
		var batch struct {
			Objects []map[string]any `json:"objects"`
		}
		switch _, token, _ := req.BasicAuth(); {
		case req.Method == http.MethodPut:
			data, _ := io.ReadAll(req.Body)
			uploaded.Store(string(data))
		case token != "made-up-token" && req.Method == http.MethodPost:
			rw.Header().Set("WWW-Authenticate", "Basic")
			rw.WriteHeader(http.StatusUnauthorized)
		case !strings.HasSuffix(req.URL.Path, "/objects/batch"):
			rw.WriteHeader(http.StatusNotFound)
		case strings.HasPrefix(req.URL.Path, "/broken") || json.NewDecoder(req.Body).Decode(&batch) != nil:
			rw.WriteHeader(http.StatusInternalServerError)
		default:
			batch.Objects[0]["authenticated"] = true
			batch.Objects[0]["actions"] = map[string]any{"upload": map[string]string{"href": "http://" + req.Host + "/data"}}
			rw.Header().Set("Content-Type", "application/vnd.git-lfs+json")
			_ = json.NewEncoder(rw).Encode(batch)
		}
	}))
	defer server.Close()
	proxy := &url.URL{Scheme: "http", Host: server.Listener.Addr().String(), User: url.UserPassword("ada", "made-up-password")}
	r, _ := w.open(w.source)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	push := func(name, token string) error {
		return r.Push(ctx, Push{URL: server.URL + name, Branch: "work", Tip: tip, Token: token, Proxy: proxy})
	}
	w.refused(push("/broken.git", "made-up-token"), "cannot upload")
	w.refused(push("/app.git", "made-up-other"), "refused the login")
	w.refused(push("/app.git", "made-up-token"), "git push")
	if got := uploaded.Load(); got != "data\n" {
		t.Errorf("the server got %q", got)
	}
	if files, _ := exec.Command("grep", "-rl", "made-up", w.root).Output(); len(files) > 0 {
		t.Errorf("a secret is in %s", files)
	}
}
