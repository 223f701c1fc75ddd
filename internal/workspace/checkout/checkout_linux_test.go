package checkout_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/internal/config"
	"sbx/internal/dev/testnet"
	"sbx/internal/job"
	"sbx/internal/repo"
	"sbx/internal/workspace/checkout"
	"sbx/launcher"
)

func TestWorkComesBack(t *testing.T) {
	const conflict = "git checkout -qb other; echo 1 >a; save theirs; git checkout -q work; echo 2 >a; save mine; "
	for _, c := range []struct{ name, script, changes, commits string }{
		{"uncommitted", "echo >new; rm b; exit 3", "D b A new", ""},
		{"same size", "echo z >a", "M a", ""},
		{"same size and date", "touch -r a /tmp/date; echo z >a; touch -r /tmp/date a", "M a", ""},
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
			f := newFixture(t, nil)
			task := f.task(c.script)
			o, err := f.run(t.Context(), task)
			if err != nil || o.Kept != "" {
				t.Fatalf("%+v, %v", o, err)
			}
			branch := f.receive(task, o.Work)
			f.wantChanges(branch, c.changes)
			log := f.host("git merge-base --is-ancestor main " + branch + "; git log --format='%an: %s' main.." + branch)
			for _, want := range append(strings.Fields(c.commits), "Ada: ") {
				if !strings.Contains(log, want) {
					t.Errorf("the log %q lacks %q", log, want)
				}
			}
		})
	}
}

func TestWhatATaskSees(t *testing.T) {
	f := newFixture(t, nil)
	other := f.task("echo >~/mark")
	other.NoCollect = true
	if o := must(f.run(t.Context(), other)); o.Code != 0 || o.Tip != "" {
		t.Fatalf("%+v", o)
	}
	var out strings.Builder
	task := f.task(`pwd; echo $WORD; git log --format=%s; ls . ~ | xargs
		test ! -e ` + other.Dir + `; test -d /.sbx/objects/0; if touch /.sbx/objects/0/x 2>/dev/null; then exit 1; fi`)
	task.Env, task.stdout = map[string]string{"WORD": "given"}, &out
	o := must(f.run(t.Context(), task))
	if want := f.top + "/app\ngiven\nfirst\n.: a b " + f.top + "/home:\n"; out.String() != want {
		t.Errorf("it printed %q, want %q", &out, want)
	}
	if o.Code != 0 || o.Tip != task.Start.Commit || o.Pack != "" {
		t.Errorf("%+v", o)
	}
}

func TestBareRepository(t *testing.T) {
	f := newFixture(t, nil)
	f.host("git clone -q --bare . ../app.git")
	f.repo = must(repo.Open(t.Context(), f.template.Paths, f.top+"/app.git", f.environ))
	task := f.task(`test "$PWD" = /.sbx/checkout/app; cp a new; save mine`)
	branch := f.receive(task, must(f.run(t.Context(), task)).Work)
	if got := f.host("git -C ../app.git show " + branch + ":new"); got != "a" {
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
			f := newFixture(t, nil)
			f.host(making)
			f.repo = must(repo.Open(t.Context(), f.template.Paths, f.top+"/other", f.environ))
			task := f.task(`test -z "$(git log 2>&1 >/dev/null)"; cp a new; save mine; cp a more`)
			branch := f.receive(task, must(f.run(t.Context(), task)).Work)
			if got := f.host("git -C ../other diff --name-only HEAD " + branch); got != "more new" {
				t.Errorf("the changes are %q", got)
			}
		})
	}
}

func TestHiddenFilesStay(t *testing.T) {
	f := newFixture(t, func(p *config.Profile) { p.Hide = []string{"b"} })
	task := f.task("test -z \"$(cat b)\"; echo >new; save mine")
	f.wantChanges(f.receive(task, must(f.run(t.Context(), task)).Work), "A new")
}

func TestStopIsGraceful(t *testing.T) {
	f := newFixture(t, nil)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	task := f.task("trap 'echo >last; exit' TERM; echo ready; while :; do sleep 0.05 || true; done")
	task.stdout = onWrite(stop)
	o := must(f.run(ctx, task))
	if o.Status != job.Stopped {
		t.Errorf("%+v", o)
	}
	f.wantChanges(f.receive(task, o.Work), "A last")
}

func TestTimeout(t *testing.T) {
	f := newFixture(t, nil)
	task := f.task("sleep 600")
	task.job.Profile.Timeout = time.Millisecond
	if o := must(f.run(t.Context(), task)); o.Status != job.TimedOut || o.Code != job.ExitTimeout {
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
			f := newFixture(t, nil)
			task := f.task("echo >new; " + script)
			o := must(f.run(t.Context(), task))
			if _, err := os.Stat(o.Kept + "/new"); err != nil {
				t.Errorf("%+v: %v", o, err)
			}
			f.host("git cat-file -e " + f.receive(task, o.Work) + ":new")
			if _, err := os.Lstat(task.Dir); cmp.Or(err, checkout.Remove(task.Dir)) != nil {
				t.Error("cannot remove the task")
			}
			if _, err := os.Lstat(task.Dir); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("after Remove: %v", err)
			}
		})
	}
}

func TestPackAfterAKill(t *testing.T) {
	f := newFixture(t, nil)
	task := f.task("echo >new")
	task.NoCollect = true // which leaves the directory as a killed sbx does
	must(f.run(t.Context(), task))
	f.wantChanges(f.receive(task, must(task.Pack(t.Context()))), "A new")

	check(os.Remove(filepath.Join(task.Dir, checkout.ReadyFile)))
	if o := must(task.Pack(t.Context())); o.Pack != "" {
		t.Errorf("a checkout that was never used gave %+v", o)
	}
}

func TestDenialsAreLive(t *testing.T) {
	testnet.Run(t, func(*testnet.Network) {
		f := newFixture(t, func(p *config.Profile) { p.Mode, p.Lists = config.Enforce, []string{} })
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var denied []string
		task := f.task("git ls-remote http://denied.test/ || sleep 600")
		task.job.Profile.Timeout, task.onDenied = time.Minute, func(hostPort string) {
			denied = append(denied, hostPort)
			stop()
		}
		o := must(f.run(ctx, task))
		if o.Status != job.Stopped || len(o.Denied) != 1 || strings.Join(denied, " ") != "denied.test:80" {
			t.Errorf("%+v, told of %q", o, denied)
		}
	})
}

func TestCheck(t *testing.T) {
	f := newFixture(t, nil)
	check(errors.Join(os.Mkdir(f.top+"/beside", 0o700), os.WriteFile(f.top+"/beside/claude", nil, 0o700)))
	claude := f.top + "/beside/claude"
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
		{config.Profile{Write: []string{f.top}}, "sh", "change the repository"},
		{config.Profile{}, claude, "leaves no network"},
		{config.Profile{Mode: config.Enforce, Lists: []string{}}, claude, "no credential"},
	} {
		f.template.Profile = c.profile
		f.template.Profile.Mode = cmp.Or(c.profile.Mode, config.Off)
		j := f.task("").job
		j.Command = []string{c.command}
		err := cmp.Or(checkout.CheckProfile(j.Profile), job.Check(t.Context(), j))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v, want %q", c.command, err, c.want)
		}
	}
}

func TestStopEndsInAKill(t *testing.T) {
	t.Parallel()
	f := newFixture(t, nil)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	task := f.task("trap '' TERM; echo >new; echo ready; sleep 600")
	task.stdout = onWrite(stop)
	o, err := f.run(ctx, task)
	if o.Status != job.Stopped || err == nil && o.Code != 128+9 { // with an error, the grace period ran out first
		t.Errorf("%+v, %v", o, err)
	}
	f.wantChanges(f.receive(task, o.Work), "A new")
}

func TestAFailedCollectionKeepsTheCheckout(t *testing.T) {
	f := newFixture(t, nil)
	task := f.task("echo >new; chmod 0 .")
	o, err := f.run(t.Context(), task)
	if err == nil || o.Tip != "" || o.Kept == "" || o.Status != job.Done {
		t.Fatalf("%+v, %v", o, err)
	}
	check(os.Chmod(o.Kept, 0o700))
	f.wantChanges(f.receive(task, must(task.Pack(t.Context()))), "A new")
}

func TestScriptsGetNoSecretsOrNetwork(t *testing.T) {
	f := newFixture(t, func(p *config.Profile) { p.Mode, p.Lists, p.Env = config.Enforce, []string{}, []string{"TOKEN=secret"} })
	var out strings.Builder
	task := f.task(`echo "$TOKEN,$http_proxy,$(grep -c :0C38 /proc/net/tcp)"`) // the proxy's listener
	task.stdout = &out
	must(f.run(t.Context(), task))

	must(task.RunScript(t.Context(), checkout.Script{
		Command: task.job.Command, Origin: task.Origin(), Workspace: task.Checkout,
		ReadStdout: func(r io.Reader) { must(io.Copy(&out, r)) }, ReadStderr: func(io.Reader) {},
	}))
	if want := "secret,http://" + launcher.ProxyAddress + ",1\n,,0\n"; out.String() != want {
		t.Errorf("the command and the script printed %q, want %q", &out, want)
	}
}

func TestAStopBeforeTheStartIsNoFailure(t *testing.T) {
	f := newFixture(t, nil)
	ctx, stop := context.WithCancel(t.Context())
	stop()
	if o, err := f.run(ctx, f.task("echo >new")); err != nil || o.Status != job.Stopped || o.ID != "" || o.Tip != "" {
		t.Errorf("%+v, %v", o, err)
	}
}
