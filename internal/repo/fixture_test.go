package repo

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/config"
	"sbx/internal/dev/testnet"
)

// A fixture is a user with a home and a repository of two commits.
type fixture struct {
	testing.TB
	root, source string
	env          []string
}

func newFixture(t testing.TB, initFlags ...string) *fixture {
	t.Helper()
	testnet.Program(t, "git")
	root, err := filepath.EvalSymlinks(t.TempDir())
	w := &fixture{TB: t, root: root, source: filepath.Join(root, "source"), env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + root, "GIT_CONFIG_NOSYSTEM=1"}}
	w.must(err)
	w.write(root, ".gitconfig", "[user]\nname = U\nemail = u@example.com\n[maintenance]\nauto = false\n")
	w.git(root, append([]string{"init", "-b", "main", "source"}, initFlags...)...)
	w.commit(w.source, "a", "one\n")
	w.commit(w.source, "sub/b", "two\n")
	return w
}

func (w *fixture) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *fixture) refused(err error, cause string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		w.Errorf("got error %v, want one with %q", err, cause)
	}
}

func (w *fixture) same(got, want string) {
	w.Helper()
	if got != want {
		w.Errorf("got %q, want %q", got, want)
	}
}

// write makes every file executable, so that it can be a hook.
func (w *fixture) write(dir, name, text string) string {
	w.Helper()
	path := filepath.Join(dir, name)
	w.must(os.MkdirAll(filepath.Dir(path), 0o755))
	w.must(os.WriteFile(path, []byte(text), 0o755))
	return path
}

func (w *fixture) pipe(dir, stdin string, args ...string) string {
	w.Helper()
	var stderr strings.Builder
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = dir, w.env, strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		w.Fatalf("git %v: %v: %s", args, err, &stderr)
	}
	return string(out)
}

func (w *fixture) git(dir string, args ...string) string {
	w.Helper()
	return strings.TrimSpace(w.pipe(dir, "", args...))
}

func (w *fixture) commit(dir, name, text string) Commit {
	w.Helper()
	w.write(dir, name, text)
	w.git(dir, "add", "-A")
	w.git(dir, "commit", "-m", name)
	return Commit(w.git(dir, "rev-parse", "HEAD"))
}

func (w *fixture) tryOpen(where string, env ...string) (*Repo, error) {
	return Open(w.Context(), config.Paths{State: filepath.Join(w.root, "state")}, where, append(env, w.env...))
}

func (w *fixture) open(where string, env ...string) (*Repo, Start) {
	w.Helper()
	r, err := w.tryOpen(where, env...)
	w.must(err)
	s, err := r.Start(w.Context(), "")
	w.must(err)
	return r, s
}

func (w *fixture) checkout(r *Repo, s Start) string {
	w.Helper()
	dir := w.TempDir()
	w.must(r.Checkout(w.Context(), s, dir, "team/work", ""))
	return dir
}

// pack returns the file that a sandbox would hand back.
func (w *fixture) pack(dir string, s Start, tip Commit) string {
	w.Helper()
	return w.write(w.TempDir(), "pack", w.pipe(dir, string(tip+"\n^"+s.Commit+"\n"), "pack-objects", "--revs", "--stdout"))
}

// listing names everything below dir.
func (w *fixture) listing(dir string) string {
	var names []string
	w.must(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		names = append(names, strings.TrimPrefix(path, dir))
		return err
	}))
	return strings.Join(names, " ")
}
