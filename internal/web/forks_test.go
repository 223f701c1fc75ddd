package web

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/audit"
	"sbx/internal/dev/testnet"
	"sbx/internal/fork"
)

// forkedBatch records three forks: a small one, one past every limit, and one without a result.
func (r *fixture) forkedBatch(t *testing.T) string {
	program, repo, logs := testnet.Program(t, "git"), t.TempDir(), t.TempDir()
	git := func(args ...string) string {
		cmd := exec.Command(program, append([]string{"-c", "user.name=T", "-c", "user.email=t@example.test"}, args...)...)
		cmd.Dir, cmd.Env = repo, r.Server.Environ
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("git %v: %v\n%s", args, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	write := func(dir, name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	commit := func(text string) string {
		git("add", filepath.Base(write(repo, "file", text)))
		git("commit", "-m", "Change the file")
		return git("rev-parse", "HEAD")
	}
	git("init")
	long := strings.Repeat("a line\n", maxDiff/4) + "the end\n"
	id, end, err := r.Server.DB.StartBatch(audit.Batch{Repo: repo, Base: commit("old\n"), Forks: []audit.Fork{
		{Number: 1, Status: audit.ForkDone, Tip: commit("new\n"), Log: write(logs, "1.log", "hello\n")},
		{Number: 2, Status: audit.ForkDone, Tip: commit(long), Log: write(logs, "2.log", long)},
		{Number: 3, Status: audit.ForkSkipped},
	}})
	if err != nil {
		t.Fatal(err)
	}
	end()
	return "/forks/" + string(id)
}

func TestForkLogsAndDiffsAreBounded(t *testing.T) {
	r := newFixture(t)
	batch := r.forkedBatch(t)
	if got := replyTo[fork.BatchJSON](r, batch); len(got.Forks) != 3 || got.Totals.Done != 2 {
		t.Errorf("the batch is %+v", got)
	}
	if got := replyTo[struct{ Batches []fork.BatchJSON }](r, "/forks"); len(got.Batches) != 1 {
		t.Errorf("the list is %+v", got)
	}
	for _, c := range []struct {
		path, begins, ends string
		truncated          bool
		limit              int
	}{
		{"/1/log", "hello\n", "hello\n", false, 6},
		{"/2/log", "a line\n", "the end\n", true, maxLog},
		{"/3/log", "", "", false, 0},
		{"/1/diff", "diff --git", "-old\n+new\n", false, maxDiff},
		{"/2/diff", "diff --git", "", true, maxDiff},
	} {
		got := replyTo[excerpt](r, batch+c.path)
		if !strings.HasPrefix(got.Text, c.begins) || !strings.HasSuffix(got.Text, c.ends) || got.Truncated != c.truncated || len(got.Text) > c.limit {
			t.Errorf("%s: %d bytes, truncated %v, from %.80q; want %+v", c.path, len(got.Text), got.Truncated, got.Text, c)
		}
	}
	for path, want := range map[string]int{"/3/diff": http.StatusConflict, "/4/diff": http.StatusNotFound, "/0/log": http.StatusNotFound} {
		if status, text := r.call("GET", batch+path, ""); status != want {
			t.Errorf("%s: %d %s, want %d", path, status, text, want)
		}
	}
}

func TestBatchesAndFlowsArePaged(t *testing.T) {
	r := newCrowdedFixture(t, usualPageSize+1)
	for range usualPageSize + 1 {
		_, end, err := r.Server.DB.StartBatch(audit.Batch{Repo: "/src/shop"})
		if err != nil {
			t.Fatal(err)
		}
		end()
	}
	type page struct {
		Batches, Flows []struct{ ID string }
		Next           string
	}
	for _, path := range []string{"/forks", "/flows"} {
		first := replyTo[page](r, path)
		if last := replyTo[page](r, path+"?before="+first.Next); len(last.Batches)+len(last.Flows) != 1 || last.Next != "" {
			t.Errorf("%s: the page after %q is %+v", path, first.Next, last)
		}
	}
}
