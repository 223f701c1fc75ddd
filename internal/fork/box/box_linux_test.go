package box

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/internal/config"
	"sbx/internal/dev/testnet"
	"sbx/internal/job"
	"sbx/internal/repo"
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

// A bench is a repository with the files a and b, and a backend with no network.
type bench struct {
	testing.TB
	*Local
	top     string
	environ []string
	repo    *repo.Repo
}

func newBench(t *testing.T, adjust func(*config.Profile)) *bench {
	git := testnet.Program(t, "git")
	top := must(filepath.EvalSymlinks(t.TempDir()))
	t.Cleanup(func() { check(Remove(top)) })
	paths := config.Paths{Home: top + "/home", Config: top + "/config", State: top + "/state"}
	b := &bench{TB: t, top: top, environ: []string{"HOME=" + paths.Home, "PATH=" + filepath.Dir(git) + ":/usr/bin:/bin"}}
	check(errors.Join(os.Mkdir(top+"/app", 0o700), os.Mkdir(paths.Home, 0o700)))
	b.host(`git init -qb main; git config user.name Ada; git config user.email ada@example.com
		echo a >a; echo b >b; git add .; git commit -qm first; echo private >untracked`)
	b.repo = must(repo.Open(t.Context(), paths, top+"/app", b.environ))
	profile := config.Profile{Mode: config.Off}
	if adjust != nil {
		adjust(&profile)
	}
	b.Local = must(NewLocal(job.Job{Settings: config.Settings{Paths: paths, Config: must(config.Load(paths.File())), Profile: profile}, Environ: b.environ}))
	t.Cleanup(func() { check(b.Close()) })
	return b
}

// host runs a script in the user's repository.
func (b *bench) host(script string) string {
	b.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = b.top+"/app", b.environ
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func (b *bench) task(script string) Task {
	return Task{
		Repo: b.repo, Start: must(b.repo.Start(b.Context(), "work")), Branch: "work",
		Command: []string{"sh", "-ec", "save() { git add -A; git commit -qm $1; }\n" + script},
		Dir:     must(os.MkdirTemp(b.top+"/state", "task")), Stderr: b.Output(),
	}
}

// receive returns the branch that an outcome becomes.
func (b *bench) receive(t Task, o Outcome) string {
	b.Helper()
	got, err := b.repo.Receive(b.Context(), t.Start, o.Pack, o.Tip, t.Dir, t.Branch)
	if err != nil {
		b.Fatalf("%+v: %v", o, err)
	}
	return got.Branch
}

func (b *bench) wantChanges(branch, want string) {
	b.Helper()
	if got := b.host("git diff --no-renames --name-status main " + branch); got != want {
		b.Errorf("the changes are %q, want %q", got, want)
	}
}

func TestWorkComesBack(t *testing.T) {
	const conflict = "git checkout -qb other; echo 1 >a; save theirs; git checkout -q work; echo 2 >a; save mine; "
	for _, c := range []struct{ name, script, changes, commits string }{
		{"uncommitted", "echo >new; rm b; exit 3", "D b A new", ""},
		{"same size", "echo z >a", "M a", ""},
		{"committed", "echo >new; save mine", "A new", "mine"},
		{"ignored", "echo 'x*' >.gitignore; touch x1 x2.pyc; git add -f x1", "A .gitignore A x1", ""},
		{"stale locks", "echo >new; touch .git/index.lock .git/HEAD.lock", "A new", ""},
		{"broken index", "echo >new; echo junk >.git/index", "A new", ""},
		{"broken config", "echo >new; save mine; echo '[' >.git/config", "A new", "mine"},
		{"no git folder", "echo >new; rm -rf .git", "A new", ""},
		{"merge", conflict + "git merge other || true", "M a", "mine theirs"},
		{"rebase", conflict + "git rebase other || true", "M a", "mine theirs"},
		{"looking back", "echo >new; save mine; git checkout -q HEAD~", "A new", "mine"},
		{"detached", "git checkout -q --detach; echo >new; save mine", "A new", "mine"},
		{"branch left behind", "git checkout -qb other; echo >old; save theirs; git checkout -q work; echo >new", "A new", "theirs"},
		{"stash", "echo z >a; git stash -qm mine; echo >new", "A new", "mine"},
		{"autostash", conflict + "echo z >b; git rebase --autostash other || true", "M a", "mine autostash"},
		{"assumed unchanged", "git update-index --assume-unchanged a; echo z >a", "M a", ""},
		{"sparse", "git update-index --skip-worktree a b; echo z >a; rm b", "M a", ""},
		{"flagged and quoted", `echo >'q"'; save mine; git update-index --skip-worktree 'q"'; echo z >'q"'`, `A "q\""`, "mine uncommitted"},
		{"start rewritten", "echo >new; git add new; git commit -q --amend -m mine", "A new", "mine"},
		{"hook and filter", `mkdir -p .git/hooks; echo 'exit 1' >.git/hooks/pre-commit; chmod +x .git/hooks/*
			git config filter.x.clean false; git config filter.x.required true; echo '* filter=x' >.gitattributes`, "A .gitattributes", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBench(t, nil)
			task := b.task(c.script)
			o, err := b.Run(t.Context(), task)
			if err != nil || o.Kept != "" {
				t.Fatalf("%+v, %v", o, err)
			}
			branch := b.receive(task, o)
			b.wantChanges(branch, c.changes)
			log := b.host("git merge-base --is-ancestor main " + branch + "; git log --format='%an: %s' main.." + branch)
			for _, want := range append(strings.Fields(c.commits), "Ada: ") {
				if !strings.Contains(log, want) {
					t.Errorf("the log %q lacks %q", log, want)
				}
			}
		})
	}
}

func TestWhatATaskSees(t *testing.T) {
	b := newBench(t, nil)
	other := b.task("echo >~/mark")
	other.Discard = true
	if o := must(b.Run(t.Context(), other)); o.Code != 0 || o.Tip != "" {
		t.Fatalf("%+v", o)
	}
	var out strings.Builder
	task := b.task(`pwd; cat; echo $WORD; git log --format=%s; ls . ~ | xargs
		test ! -e ` + other.Dir + `; test -d /.sbx/objects/0; if touch /.sbx/objects/0/x 2>/dev/null; then exit 1; fi`)
	task.Stdin, task.Env, task.Stdout = "prompt\n", map[string]string{"WORD": "given"}, &out
	o := must(b.Run(t.Context(), task))
	if want := b.top + "/app\nprompt\ngiven\nfirst\n.: a b " + b.top + "/home:\n"; out.String() != want {
		t.Errorf("it printed %q, want %q", &out, want)
	}
	if o.Code != 0 || o.Tip != task.Start.Commit || o.Pack != "" {
		t.Errorf("%+v", o)
	}
}

func TestBareRepository(t *testing.T) {
	b := newBench(t, nil)
	b.host("git clone -q --bare . ../app.git")
	b.repo = must(repo.Open(t.Context(), b.template.Paths, b.top+"/app.git", b.environ))
	task := b.task(`test "$PWD" = /.sbx/checkout/app; cp a new; save mine`)
	branch := b.receive(task, must(b.Run(t.Context(), task)))
	if got := b.host("git -C ../app.git show " + branch + ":new"); got != "a" {
		t.Errorf("new holds %q", got)
	}
}

func TestOtherKindsOfRepository(t *testing.T) {
	for name, making := range map[string]string{
		"borrowing": "git clone -q --shared . ../other",
		"shallow":   "git commit -q --allow-empty -m second; git clone -q --depth 1 file://$PWD ../other",
		"linked":    "git worktree add -q ../other",
		"sha256":    "git init -q --object-format=sha256 ../other; cp a ../other; cd ../other; git add a; git -c user.name=a -c user.email=a commit -qm first",
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, nil)
			b.host(making)
			b.repo = must(repo.Open(t.Context(), b.template.Paths, b.top+"/other", b.environ))
			task := b.task(`test -z "$(git log 2>&1 >/dev/null)"; cp a new; save mine; cp a more`)
			branch := b.receive(task, must(b.Run(t.Context(), task)))
			if got := b.host("git -C ../other diff --name-only HEAD " + branch); got != "more new" {
				t.Errorf("the changes are %q", got)
			}
		})
	}
}

func TestHiddenFilesStay(t *testing.T) {
	b := newBench(t, func(p *config.Profile) { p.Hide = []string{"b"} })
	task := b.task("test -z \"$(cat b)\"; echo >new; save mine")
	b.wantChanges(b.receive(task, must(b.Run(t.Context(), task))), "A new")
}

type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestStopIsGraceful(t *testing.T) {
	b := newBench(t, nil)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	task := b.task("trap 'echo >last; exit' TERM; echo ready; while :; do sleep 0.05 || true; done")
	task.Stdout = onWrite(stop)
	o := must(b.Run(ctx, task))
	if !o.Stopped || o.TimedOut {
		t.Errorf("%+v", o)
	}
	b.wantChanges(b.receive(task, o), "A last")
}

func TestTimeout(t *testing.T) {
	b := newBench(t, nil)
	task := b.task("sleep 600")
	task.Timeout = time.Millisecond
	if o := must(b.Run(t.Context(), task)); !o.TimedOut || o.Stopped || o.Code != job.ExitTimeout {
		t.Errorf("%+v", o)
	}
}

func TestWhatCannotBeCommittedIsKept(t *testing.T) {
	for name, script := range map[string]string{
		"unreadable file":   "echo >shut; chmod 0 shut",
		"unreadable folder": "mkdir -p shut/in; echo >shut/in/x; chmod 0 shut/in shut",
		"inner repository":  "git init -q inner; cd inner; echo >x; save inner",
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, nil)
			task := b.task("echo >new; " + script)
			o := must(b.Run(t.Context(), task))
			if _, err := os.Stat(o.Kept + "/new"); err != nil {
				t.Errorf("%+v: %v", o, err)
			}
			b.host("git cat-file -e " + b.receive(task, o) + ":new")
			if _, err := os.Lstat(task.Dir); cmp.Or(err, Remove(task.Dir)) != nil {
				t.Error("cannot remove the task")
			}
			if _, err := os.Lstat(task.Dir); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("after Remove: %v", err)
			}
		})
	}
}

func TestSalvage(t *testing.T) {
	b := newBench(t, nil)
	task := b.task("echo >new")
	task.Discard = true // which leaves the folder as a killed sbx does
	must(b.Run(t.Context(), task))
	b.wantChanges(b.receive(task, must(b.Salvage(t.Context(), task))), "A new")

	check(os.Remove(folder(task.Dir).stamp()))
	if o := must(b.Salvage(t.Context(), task)); o.Pack != "" {
		t.Errorf("a checkout that was never used gave %+v", o)
	}
}

func TestDenialsAreLive(t *testing.T) {
	testnet.Run(t, func(*testnet.Network) {
		b := newBench(t, func(p *config.Profile) { p.Mode, p.Lists = config.Enforce, []string{} })
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var denied []string
		task := b.task("git ls-remote http://denied.test/ || sleep 600")
		task.Timeout, task.Denied = time.Minute, func(hostPort, _ string) {
			denied = append(denied, hostPort)
			stop()
		}
		o := must(b.Run(ctx, task))
		if !o.Stopped || o.TimedOut || len(o.Denied) != 1 || strings.Join(denied, " ") != "denied.test:80" {
			t.Errorf("%+v, told of %q", o, denied)
		}
	})
}

func TestCheck(t *testing.T) {
	b := newBench(t, nil)
	check(errors.Join(os.Mkdir(b.top+"/beside", 0o700), os.WriteFile(b.top+"/beside/claude", nil, 0o700)))
	claude := b.top + "/beside/claude"
	for _, c := range []struct {
		profile       config.Profile
		command, want string
	}{
		{config.Profile{Write: []string{"../beside"}}, "sh", ""},
		{config.Profile{}, "./only-on-the-branch", ""},
		{config.Profile{}, "no-such-program", "not found"},
		{config.Profile{Stage: config.StageCopy}, "sh", "--stage"},
		{config.Profile{Inbox: true}, "sh", "--inbox"},
		{config.Profile{Publish: []config.Publication{{}}}, "sh", "--publish"},
		{config.Profile{Write: []string{".git"}}, "sh", "change the repository"},
		{config.Profile{Write: []string{b.top}}, "sh", "change the repository"},
		{config.Profile{}, claude, "leaves no network"},
		{config.Profile{Mode: config.Enforce, Lists: []string{}}, claude, "no credential"},
	} {
		b.template.Profile = c.profile
		b.template.Profile.Mode = cmp.Or(c.profile.Mode, config.Off)
		err := b.Check(t.Context(), b.repo, []string{c.command})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v, want %q", c.command, err, c.want)
		}
	}
}

func TestStopEndsInAKill(t *testing.T) {
	t.Parallel()
	b := newBench(t, nil)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	task := b.task("trap '' TERM; echo >new; echo ready; sleep 600")
	task.Stdout = onWrite(stop)
	o, err := b.Run(ctx, task)
	if !o.Stopped || err == nil && o.Code != 128+9 { // with an error, patience ran out first
		t.Errorf("%+v, %v", o, err)
	}
	b.wantChanges(b.receive(task, o), "A new")
}

func TestAFailedCollectionKeepsTheCheckout(t *testing.T) {
	b := newBench(t, nil)
	task := b.task("echo >new; chmod 0 .")
	o, err := b.Run(t.Context(), task)
	if err == nil || o.Tip != "" || o.Kept == "" {
		t.Fatalf("%+v, %v", o, err)
	}
	check(os.Chmod(o.Kept, 0o700))
	b.wantChanges(b.receive(task, must(b.Salvage(t.Context(), task))), "A new")
}

func TestErrandsGetNoSecretsOrNetwork(t *testing.T) {
	b := newBench(t, func(p *config.Profile) { p.Mode, p.Lists, p.Env = config.Enforce, []string{}, []string{"TOKEN=secret"} })
	var out strings.Builder
	task := b.task(`echo "$TOKEN,$http_proxy,$(grep -c :0C38 /proc/net/tcp)"`) // the proxy's listener
	task.Stdout, task.Discard = &out, true                                     // which leaves the checkout in place
	must(b.Run(t.Context(), task))

	var p pipes
	j := b.job(task, folder(task.Dir).scratch())
	j.Workspace, j.Stdout = scriptView{task, launcher.ReadOnly, nil}, p.into(&out)
	must(job.RunHelper(t.Context(), j))
	check(p.close())
	if want := "secret,http://" + launcher.ProxyAddress + ",1\n,,0\n"; out.String() != want {
		t.Errorf("the task and the errand printed %q, want %q", &out, want)
	}
}
