package box

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"sbx/internal/audit"
	"sbx/internal/dev/testnet"
	"sbx/internal/plan"
	"sbx/internal/repo"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

func TestCommitsOnNoBranchComeBack(t *testing.T) {
	b := newBench(t, nil)
	task := b.task(`echo 1 >a; git stash -qm older; echo 2 >a; git stash -qm newer
		git checkout -q --detach; echo 3 >a; save tagged; git tag -am note v1; git checkout -q work`)
	branch := b.receive(task, must(b.Run(t.Context(), task)))
	for _, subject := range []string{"older", "newer", "tagged"} {
		if b.host("git log --format=%s --grep="+subject+" "+branch) == "" {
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
			b := newBench(t, nil)
			if o := must(b.Run(t.Context(), b.task(c.script))); o.Code != 0 || (o.Kept != "") != c.kept {
				t.Errorf("%+v, want kept: %t", o, c.kept)
			}
		})
	}
}

func TestAStopEndsACollectionThatHangs(t *testing.T) {
	defer func(grace time.Duration) { collectGrace = grace }(collectGrace)
	collectGrace = 0
	b := newBench(t, nil)
	b.host("git config filter.slow.clean 'sleep 600'; echo 'new filter=slow' >.git/info/attributes")
	b.repo = must(repo.Open(t.Context(), b.template.Paths, b.top+"/app", b.environ))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	task := b.task("echo >new; echo ready")
	task.Stdout = onWrite(stop)
	if o, err := b.Run(ctx, task); err == nil || !strings.Contains(err.Error(), "was stopped") || o.Kept == "" {
		t.Errorf("%+v, %v", o, err)
	}
}

func TestLFSInAReadOnlyCheckout(t *testing.T) {
	testnet.Program(t, "git-lfs")
	b := newBench(t, nil)
	b.host(`git lfs install --local; git lfs track '*.bin'; echo here >here.bin; echo gone >gone.bin; git add .git?* *.bin; git commit -qm data
		rm $(grep -rlx gone .git/lfs/objects)`)
	b.repo = must(repo.Open(t.Context(), b.template.Paths, b.top+"/app", b.environ))
	task := b.task("grep -qx here here.bin; grep -q ^oid gone.bin; git status --short")
	layout := must(Lasting(t.Context(), b.template, task, b.repo.Dir, launcher.ReadOnly))
	check(os.WriteFile(LastingDir(task)+"/here.bin", []byte("here\n"), 0o600)) // so that git runs the filter

	var out strings.Builder
	job := b.job(task, folder(task.Dir).home())
	job.Workspace, task.Stdout = fixedLayout(layout), &out
	if o := must(Execute(t.Context(), job, task)); o.Code != 0 || out.Len() > 0 {
		t.Errorf("%+v, and git's status is %q", o, &out)
	}
}

type fixedLayout sandbox.Layout

func (l fixedLayout) Prepare(context.Context, plan.Project) (sandbox.Layout, error) {
	return sandbox.Layout(l), nil
}

// On tmpfs, a write to a mapped page that has been read changes no timestamp.
func TestAWriteThroughMmapComesBack(t *testing.T) {
	testnet.Program(t, "python3")
	for _, state := range []string{"/var/tmp", "/dev/shm"} {
		t.Run(state, func(t *testing.T) {
			t.Setenv("TMPDIR", state)
			b := newBench(t, nil)
			task := b.task(`python3 -c 'import mmap; f = open("a", "r+b"); m = mmap.mmap(f.fileno(), 0); m[0] += 1'`)
			b.wantChanges(b.receive(task, must(b.Run(t.Context(), task))), "M a")
		})
	}
}

// Collect implements workspace.Workspace. Its maker brings the work back.
func (fixedLayout) Collect(context.Context, audit.RunID) error { return nil }
