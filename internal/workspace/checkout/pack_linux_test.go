package checkout_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"sbx/internal/dev/testnet"
	"sbx/internal/plan"
	"sbx/internal/repo"
	"sbx/internal/workspace/checkout"
)

func TestCommitsOnNoBranchComeBack(t *testing.T) {
	f := newFixture(t, nil)
	task := f.task(`echo 1 >a; git stash -qm older; echo 2 >a; git stash -qm newer
		git checkout -q --detach; echo 3 >a; save tagged; git tag -am note v1; git checkout -q work`)
	branch := f.receive(task, must(f.run(t.Context(), task)).Work)
	for _, subject := range []string{"older", "newer", "tagged"} {
		if f.host("git log --format=%s --grep="+subject+" "+branch) == "" {
			t.Errorf("the commit %q is lost", subject)
		}
	}
}

// Git adds none of this work, and does not say so.
func TestWorkInOtherTreesIsKept(t *testing.T) {
	const submodule = "mkdir sub; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; "
	for _, c := range []struct {
		name, script string
		kept         bool
	}{
		{"committed inner repository", "git init -q inner; (cd inner; echo >x; save inner); save outer 2>/dev/null", true},
		{"file in a submodule's folder", submodule + "echo >sub/x", true},
		{"empty submodule", submodule, false},
		{"second work tree", "git worktree add -q ~/second; echo >~/second/x", true},
		{"repository of a submodule", "mkdir -p .git/modules/sub; git init -q --bare .git/modules/sub", true},
		{"ignored repository", "echo inner >.gitignore; git init -q inner; cd inner; echo >x; save inner", true},
		{"deleted branch", "git checkout -qb other; echo >x; save other; git checkout -q work; git branch -qD other", true},
		{"reset", "echo >x; save mine; git reset -q --hard HEAD~", true},
		{"other ref", "git update-ref refs/keep/x $(git commit-tree -m x $(git mktree </dev/null))", true},
		{"rebased", "git checkout -qb other; echo >x; save x; git checkout -q work; echo >y; save y; git checkout -q other; git rebase -q work", false},
		{"removed work tree", "git worktree add -q ~/second; git worktree remove ~/second", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, nil)
			if o := must(f.run(t.Context(), f.task(c.script))); o.Code != 0 || (o.Kept != "") != c.kept {
				t.Errorf("%+v, want kept: %t", o, c.kept)
			}
		})
	}
}

func TestAStopEndsACollectionThatHangs(t *testing.T) {
	defer func(grace time.Duration) { *checkout.PackGrace = grace }(*checkout.PackGrace)
	*checkout.PackGrace = 0
	f := newFixture(t, nil)
	f.host("git config filter.slow.clean 'sleep 600'; echo 'new filter=slow' >.git/info/attributes")
	f.repo = must(repo.Open(t.Context(), f.template.Paths, f.top+"/app", f.environ))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	task := f.task("echo >new; echo ready")
	task.stdout = onWrite(stop)
	if o, err := f.run(ctx, task); err == nil || !strings.Contains(err.Error(), "was stopped") || o.Kept == "" {
		t.Errorf("%+v, %v", o, err)
	}
}

func TestLFSInAReadOnlyCheckout(t *testing.T) {
	testnet.Program(t, "git-lfs")
	f := newFixture(t, nil)
	f.host(`git lfs install --local; git lfs track '*.bin'; echo here >here.bin; echo gone >gone.bin; git add .git?* *.bin; git commit -qm data
		rm $(grep -rlx gone .git/lfs/objects)`)
	f.repo = must(repo.Open(t.Context(), f.template.Paths, f.top+"/app", f.environ))
	task := f.task("grep -qx here here.bin; grep -q ^oid gone.bin; git status --short")
	task.ReadOnly, task.NoCollect = true, true
	must(task.Prepare(t.Context(), plan.Project{Root: f.repo.Dir}))
	check(os.WriteFile(task.Tree()+"/here.bin", []byte("here\n"), 0o600)) // so that git runs the filter

	var out strings.Builder
	task.stdout = &out
	if o := must(f.run(t.Context(), task)); o.Code != 0 || out.Len() > 0 {
		t.Errorf("%+v, and git's status is %q", o, &out)
	}
}

// On tmpfs, a write to a mapped page that has been read changes no timestamp.
func TestAWriteThroughMmapComesBack(t *testing.T) {
	testnet.Program(t, "python3")
	for _, state := range []string{"/var/tmp", "/dev/shm"} {
		t.Run(state, func(t *testing.T) {
			t.Setenv("TMPDIR", state)
			f := newFixture(t, nil)
			task := f.task(`python3 -c 'import mmap; f = open("a", "r+b"); m = mmap.mmap(f.fileno(), 0); m[0] += 1'`)
			f.wantChanges(f.receive(task, must(f.run(t.Context(), task)).Work), "M a")
		})
	}
}
