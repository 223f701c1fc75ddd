package executor

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/agent/headless"
	"sbx/internal/agent/worklog"
	"sbx/internal/config"
	"sbx/internal/dev/testnet"
	"sbx/internal/flow/spec"
	"sbx/internal/fstree"
	"sbx/internal/job"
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

// A fixture has the directory app, with the files a and sub/b, and a claude that is a shell.
type fixture struct {
	*testing.T
	Options
	top string
}

func newFixture(t *testing.T, over spec.Workspace) *fixture {
	git := testnet.Program(t, "git")
	top := must(filepath.EvalSymlinks(t.TempDir()))
	t.Cleanup(func() { check(fstree.Remove(top)) })
	paths := config.Paths{Home: top + "/home", Config: top + "/config", State: top + "/state"}
	for _, dir := range []string{"home", "bin", "beside", "app/sub"} {
		check(os.MkdirAll(top+"/"+dir, 0o700))
	}
	check(os.WriteFile(top+"/bin/claude", []byte("#!/bin/sh\nexec sh \"$@\"\n"), 0o700))
	f := &fixture{t, Options{Dir: paths.State + "/flows/f/site", Spec: spec.Flow{Over: over}, Target: top + "/app", Branch: "work", Template: job.Job{
		Notice: func(string) {}, Warn: func(err error) { t.Log(err) },
		Settings: config.Settings{Paths: paths, Config: must(config.Load(paths.File())), Profile: config.Profile{Mode: config.Enforce}},
		Environ:  []string{"HOME=" + paths.Home, "TOP=" + top, "ANTHROPIC_API_KEY=made-up-key-of-the-agent", "PATH=" + top + "/bin:" + top + "/app/sub:" + filepath.Dir(git) + ":/usr/bin:/bin"},
	}}, top}
	f.host("echo a >a; echo b >sub/b")
	if over == spec.Repo {
		f.host("git init -qb main; git config user.name Ada; git config user.email ada@example.com; echo ignored >.gitignore; git add .; git commit -qm first")
	}
	return f
}

// open returns a new executor, as a resume does.
func (f *fixture) open() *Executor {
	f.Helper()
	e, err := Open(f.Context(), f.Options)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { check(e.Close()) })
	return e
}

// host runs a script in the user's directory.
func (f *fixture) host(script string) string {
	f.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = f.Target, f.Template.Environ
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

// A task is a stage that runs a script, in sh or in the shell that is named claude.
type task struct {
	Workspace spec.Workspace
	Writes    bool
	Agent     bool
	Allow     []string
	Inputs    string
}

func (t task) stage() spec.Stage {
	stage := spec.Stage{Role: spec.Command, Workspace: t.Workspace, Writes: t.Writes, Allow: t.Allow}
	if t.Agent {
		stage.Role, stage.Agent = spec.Scout, headless.Claude
	}
	return stage
}

// want runs a script as t, and compares the words that it prints.
func (f *fixture) want(t task, script, want string) {
	f.Helper()
	const prelude = `can() { name=$1; shift; if ("$@") >/dev/null 2>&1; then echo $name; fi; }; `
	command := []string{"sh", "-c", prelude + strings.ReplaceAll(script, "$TOP", f.top)}
	if t.Agent {
		command[0] = "claude"
	}
	j, err := f.open().job(f.Context(), t.stage(), command, t.Inputs)
	if err != nil {
		f.Fatalf("%s: %v", script, err)
	}
	var out strings.Builder
	log := worklog.New(os.DevNull, os.DevNull, f.Template.Warn)
	defer log.Close()
	if result, err := job.RunAgent(f.Context(), j, job.AgentOptions{Log: log, Stdout: &out, Stderr: f.Output()}); err != nil || result.Code != 0 {
		f.Fatalf("%s: exit %d, %v", script, result.Code, err)
	}
	f.equal(script, strings.Join(strings.Fields(out.String()), " "), want)
}

func (f *fixture) equal(what, got, want string) {
	f.Helper()
	if got != want {
		f.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// snapshot returns a new snapshot's directory and diff.
func (f *fixture) snapshot() (dir, diff string) {
	f.Helper()
	dir = filepath.Join(filepath.Dir(f.Dir), rand.Text())
	check(os.MkdirAll(dir, 0o700))
	if err := f.open().Snapshot(f.Context(), dir); err != nil {
		f.Fatal(err)
	}
	return dir, string(must(os.ReadFile(filepath.Join(dir, DiffFile))))
}

func (f *fixture) deliver(dir string) Delivery {
	f.Helper()
	d, err := f.open().Deliver(f.Context(), dir)
	if err != nil {
		f.Fatal(err)
	}
	return d
}
