package testnet

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// gitServer serves prefix/hello.git, which anybody may push to, with git's own
// http-backend. It needs git only once somebody asks.
func (n *Network) gitServer(prefix string) http.Handler {
	root := filepath.Join(n.dir, prefix)
	backend := sync.OnceValues(func() (http.Handler, error) { return newGitBackend(root, prefix) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler, err := backend()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// firstCommit is in the format of git fast-import.
const firstCommit = `commit refs/heads/main
committer Origin <origin@a.test> 1700000000 +0000
data <<END
Say hello
END
M 644 inline hello.txt
data <<END
hello from git
END
`

func newGitBackend(root, prefix string) (http.Handler, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	env := []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}
	repo := filepath.Join(root, "hello.git")
	for _, args := range [][]string{
		{"init", "--bare", "--initial-branch=main", repo},
		{"-C", repo, "config", "http.receivepack", "true"},
		{"-C", repo, "fast-import"},
	} {
		cmd := exec.Command(git, args...)
		cmd.Env, cmd.Stdin = env, strings.NewReader(firstCommit)
		if out, err := cmd.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%s: %w: %s", cmd, err, out)
		}
	}
	return &cgi.Handler{Path: git, Args: []string{"http-backend"}, Root: prefix, Env: env}, nil
}
