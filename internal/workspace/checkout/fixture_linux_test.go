package checkout_test

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/agent/worklog"
	"sbx/internal/config"
	"sbx/internal/dev/testnet"
	"sbx/internal/fstree"
	"sbx/internal/job"
	"sbx/internal/repo"
	"sbx/internal/workspace/checkout"
	"sbx/launcher"
)

func TestMain(m *testing.M) {
	launcher.Init()
	m.Run()
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A fixture is a repository with the files a and b, and settings with no network.
type fixture struct {
	testing.TB
	template job.Job
	top      string
	environ  []string
	repo     *repo.Repo
}

func newFixture(t *testing.T, adjust func(*config.Profile)) *fixture {
	git := testnet.Program(t, "git")
	top := must(filepath.EvalSymlinks(t.TempDir()))
	t.Cleanup(func() { check(fstree.Remove(top)) })
	paths := config.Paths{Home: top + "/home", Config: top + "/config", State: top + "/state"}
	f := &fixture{TB: t, top: top, environ: []string{"HOME=" + paths.Home, "PATH=" + filepath.Dir(git) + ":/usr/bin:/bin"}}
	check(errors.Join(os.Mkdir(top+"/app", 0o700), os.Mkdir(paths.Home, 0o700), os.Mkdir(paths.State, 0o700)))
	f.host(`git init -qb main; git config user.name Ada; git config user.email ada@example.com
		echo a >a; echo b >b; git add .; git commit -qm first; echo private >untracked`)
	f.repo = must(repo.Open(t.Context(), paths, top+"/app", f.environ))
	settings := config.Settings{Paths: paths, Config: must(config.Load(paths.File())), Profile: config.Profile{Mode: config.Off}}
	if adjust != nil {
		adjust(&settings.Profile)
	}
	f.template = job.Job{Settings: settings, Environ: f.environ}
	return f
}

// host runs a script in the user's repository.
func (f *fixture) host(script string) string {
	f.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = f.top+"/app", f.environ
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

// A task is a job in a checkout of its own.
type task struct {
	*checkout.Checkout
	job      job.Job
	stdout   io.Writer
	onDenied func(string)
}

func (f *fixture) task(script string) *task {
	c := &checkout.Checkout{
		Repo: f.repo, Start: must(f.repo.Start(f.Context(), "work")), Branch: "work",
		Dir: must(os.MkdirTemp(f.top+"/state", "task")), RunScript: f.template.RunScript,
	}
	j := f.template
	j.Command = []string{"sh", "-ec", "save() { git add -A; git commit -qm $1; }\n" + script}
	j.Workspace, j.Origin = c, c.Origin()
	return &task{Checkout: c, job: j}
}

type outcome struct {
	job.AgentResult
	checkout.Work
}

func (f *fixture) run(ctx context.Context, t *task) (outcome, error) {
	log := worklog.New(os.DevNull, os.DevNull, check)
	defer log.Close()
	result, err := job.RunAgent(ctx, t.job, job.AgentOptions{Log: log, Stdout: t.stdout, Stderr: f.Output(), OnDenied: t.onDenied})
	return outcome{result, t.Work}, err
}

// receive returns the branch that the task's work becomes.
func (f *fixture) receive(t *task, work checkout.Work) string {
	f.Helper()
	got, err := f.repo.Receive(f.Context(), t.Start, work.Pack, work.Tip, t.Dir, t.Branch)
	if err != nil {
		f.Fatalf("%+v: %v", work, err)
	}
	return got.Branch
}

func (f *fixture) wantChanges(branch, want string) {
	f.Helper()
	if got := f.host("git diff --no-renames --name-status main " + branch); got != want {
		f.Errorf("the changes are %q, want %q", got, want)
	}
}

type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}
