package site

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/agent/worklog"
	"sbx/internal/config"
	"sbx/internal/dev/testnet"
	"sbx/internal/flow/spec"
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

func discardLog() *worklog.Log { return worklog.New(os.DevNull, os.DevNull, check) }

// A bench has the folder app, with the files a and sub/b, and a claude that is a shell.
type bench struct {
	*testing.T
	Options
	top string
}

func newBench(t *testing.T, over spec.Workspace) *bench {
	git := testnet.Program(t, "git")
	top := must(filepath.EvalSymlinks(t.TempDir()))
	t.Cleanup(func() { check(Remove(top)) })
	paths := config.Paths{Home: top + "/home", Config: top + "/config", State: top + "/state"}
	for _, dir := range []string{"home", "bin", "beside", "app/sub"} {
		check(os.MkdirAll(top+"/"+dir, 0o700))
	}
	check(os.WriteFile(top+"/bin/claude", []byte("#!/bin/sh\nexec sh \"$@\"\n"), 0o700))
	b := &bench{t, Options{Dir: paths.State + "/flows/f/site", Over: over, Target: top + "/app", Branch: "work", Job: job.Job{
		Settings: config.Settings{Paths: paths, Config: must(config.Load(paths.File())), Profile: config.Profile{Mode: config.Enforce}},
		Environ:  []string{"HOME=" + paths.Home, "TOP=" + top, "ANTHROPIC_API_KEY=made-up-key-of-the-agent", "PATH=" + top + "/bin:" + top + "/app/sub:" + filepath.Dir(git) + ":/usr/bin:/bin"},
	}}, top}
	b.host("echo a >a; echo b >sub/b")
	if over == spec.Repo {
		b.host("git init -qb main; git config user.name Ada; git config user.email ada@example.com; echo ignored >.gitignore; git add .; git commit -qm first")
	}
	return b
}

// open returns the site anew, as a resume does.
func (b *bench) open() *Site {
	b.Helper()
	s, err := Open(b.Context(), b.Options)
	if err != nil {
		b.Fatal(err)
	}
	return s
}

// host runs a script in the user's folder.
func (b *bench) host(script string) string {
	b.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = b.Target, b.Job.Environ
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

// want runs a script with t's program, sh by default, and compares the words that it prints.
func (b *bench) want(t Task, script, want string) {
	b.Helper()
	if t.Command == nil {
		t.Command = []string{"sh"}
	}
	const prelude = `can() { name=$1; shift; if ("$@") >/dev/null 2>&1; then echo $name; fi; }; `
	var out strings.Builder
	t.Command = []string{t.Command[0], "-c", prelude + strings.ReplaceAll(script, "$TOP", b.top)}
	s := b.open()
	o, err := s.Run(b.Context(), t, job.AgentOptions{Log: discardLog(), Stdout: &out, Stderr: b.Output()})
	if err := errors.Join(err, s.Close()); err != nil || o.Code != 0 {
		b.Fatalf("%s: exit %d, %v", script, o.Code, err)
	}
	b.equal(script, strings.Join(strings.Fields(out.String()), " "), want)
}

func (b *bench) equal(what, got, want string) {
	b.Helper()
	if got != want {
		b.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// snapshot returns a new snapshot's folder and diff.
func (b *bench) snapshot() (dir, diff string) {
	b.Helper()
	dir = filepath.Join(filepath.Dir(b.Dir), rand.Text())
	if err := b.open().Snapshot(b.Context(), dir); err != nil {
		b.Fatal(err)
	}
	return dir, string(must(os.ReadFile(filepath.Join(dir, DiffFile))))
}

func (b *bench) deliver(dir string) Delivery {
	b.Helper()
	d, err := b.open().Deliver(b.Context(), dir)
	if err != nil {
		b.Fatal(err)
	}
	return d
}
