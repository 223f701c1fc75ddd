//go:build linux

package apply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"sbx/internal/dev/testnet"
)

const victimFlag = "-victim"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == victimFlag {
		victim(State(os.Args[2]), os.Args[3], os.Args[4], os.Args[5])
	}
	os.Exit(m.Run())
}

type panicker struct{}

func (panicker) Helper()                           {}
func (panicker) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// victim works on the sample, and is killed just before its nth write.
func victim(goal State, root, dir, n string) {
	left, _ := strconv.Atoi(n)
	job := Job{Root: root, Dir: dir, Steps: sampleSteps, Base: baseOf(panicker{}, root)}
	sys := realSystem()
	sys.beforeWrite = func() {
		if left--; left == 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}
	if err := reach(context.Background(), sys, goal, job); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	syscall.Exit(0) // os.Exit lingers under the race detector
}

// reach applies, rolls back by force, or else recovers.
func reach(ctx context.Context, sys *system, goal State, job Job) (err error) {
	switch goal {
	case Applied:
		err = sys.apply(ctx, job)
	case RolledBack:
		_, err = sys.rollback(ctx, job.Dir, true, nil)
	default:
		_, err = sys.recover(job.Dir)
	}
	return err
}

func killed(t *testing.T, goal State, job Job, n int) bool {
	t.Helper()
	if testnet.Race() {
		t.Skip("hundreds of processes are too slow with the race detector")
	}
	out, err := exec.Command("/proc/self/exe", victimFlag, string(goal), job.Root, job.Dir, strconv.Itoa(n)).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL {
		return true
	}
	if err != nil {
		t.Fatalf("before write %d: %v: %s", n, err, out)
	}
	return false
}

func mustHaveReached(t *testing.T, goal State, job Job, old picture) {
	t.Helper()
	mustBeIn(t, job.Dir, goal)
	if goal == Applied {
		roughly(t, job.Root).mustBe(t, sampleResult)
		return
	}
	exactly(t, job.Root).mustBe(t, old)
	if left, _ := os.ReadDir(filepath.Join(job.Dir, backupFolder)); len(left) > 0 {
		t.Fatalf("left in the backups: %v", left)
	}
}

// finishAfterKill checks that recovery gives the old or the new tree, and that
// the plan can go all the way from there.
func finishAfterKill(t *testing.T, job Job, old picture) State {
	t.Helper()
	state, err := Recover(job.Dir)
	must(t, err)
	mustHaveReached(t, state, job, old)
	if state == Untouched {
		must(t, Apply(t.Context(), job))
	}
	if state != RolledBack {
		must(t, reach(t.Context(), realSystem(), RolledBack, job))
	}
	mustHaveReached(t, RolledBack, job, old)
	return state
}

func mustHaveKept(t *testing.T, dir string, want ...string) {
	t.Helper()
	kept, err := Kept(dir)
	must(t, err)
	if len(kept) != len(want) {
		t.Fatalf("kept %q, want files with %q", kept, want)
	}
	for i, path := range kept {
		if got, err := os.ReadFile(path); string(got) != want[i] {
			t.Fatalf("%s holds %q, %v; want %q", path, got, err, want[i])
		}
	}
}

func TestKillApplyAtEveryWrite(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) {
		ends := map[State]int{}
		for n, more := 1, true; more; n++ {
			job := sample(t, root, state)
			old := exactly(t, job.Root)
			more = killed(t, Applied, job, n)
			ends[finishAfterKill(t, job, old)]++
			mustHaveKept(t, job.Dir)
		}
		if t.Log(ends); ends[Untouched] < len(sampleSteps) || ends[Applied] < 2 {
			t.Errorf("the kills missed a phase")
		}
	})
}

func TestKillForcedRollbackAtEveryWrite(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) {
		ends := map[State]int{}
		for n, more := 1, true; more; n++ {
			job := sample(t, root, state)
			old := exactly(t, job.Root)
			must(t, Apply(t.Context(), job))
			must(t, os.WriteFile(filepath.Join(job.Root, "gone"), []byte("later"), 0))
			edited := exactly(t, job.Root)
			more = killed(t, RolledBack, job, n)
			end, err := Recover(job.Dir)
			must(t, err)
			if ends[end]++; end == Applied {
				exactly(t, job.Root).mustBe(t, edited)
				must(t, reach(t.Context(), realSystem(), RolledBack, job))
			}
			mustHaveReached(t, RolledBack, job, old)
			mustHaveKept(t, job.Dir, "later")
		}
		if t.Log(ends); ends[Applied] < len(sampleSteps) || ends[RolledBack] < 2 {
			t.Errorf("the kills missed a phase")
		}
	})
}

// abandon stops the work with all changes made and none committed.
func abandon(t *testing.T, goal State, job Job) {
	defer func() {
		_ = recover()
		mustBeIn(t, job.Dir, Interrupted)
	}()
	job.Progress = func(done, total int) {
		if done == total {
			panic("abandoned")
		}
	}
	if goal == Applied {
		must(t, Apply(t.Context(), job))
	}
	_, err := Rollback(t.Context(), job.Dir, false, job.Progress)
	must(t, err)
}

func TestKillRecoveryAtEveryWrite(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) {
		for _, goal := range []State{Applied, RolledBack} {
			n := 1
			for more := true; more; n++ {
				job := sample(t, root, state)
				old := exactly(t, job.Root)
				if goal == RolledBack {
					must(t, Apply(t.Context(), job))
				}
				abandon(t, goal, job)
				more = killed(t, Interrupted, job, n)
				if finishAfterKill(t, job, old) == goal {
					t.Fatalf("write %d: %v without a commit", n, goal)
				}
				mustHaveKept(t, job.Dir)
			}
			t.Log(n-2, "kills")
		}
	})
}

func TestRecoveryKeepsEditsMadeMeanwhile(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) {
		plant(t, root, "a=a", "b=b")
		old := exactly(t, root)
		job := jobOf(t, root, state, remove("a"), remove("b"), write("b", "new"))
		abandon(t, Applied, job)
		plant(t, root, "a=later", "b=later")
		_, err := Recover(job.Dir)
		must(t, err)
		exactly(t, root).mustBe(t, old)
		mustHaveKept(t, job.Dir, "later", "later")
	})
}

func TestRecoveryKeepsEditToRestoredFile(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) {
		plant(t, root, "a=a")
		job := jobOf(t, root, state, remove("a"))
		must(t, Apply(t.Context(), job))
		applied := exactly(t, root)
		abandon(t, RolledBack, job)
		plant(t, root, "a=later")
		must(t, reach(t.Context(), realSystem(), Interrupted, job))
		exactly(t, root).mustBe(t, applied)
		mustHaveKept(t, job.Dir, "later")
	})
}

func TestCancelAtEveryWrite(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) {
		for n, more := 1, true; more; n++ {
			job := sample(t, root, state)
			old := exactly(t, job.Root)
			ctx, cancel := context.WithCancel(t.Context())
			left, sys := n, realSystem()
			sys.beforeWrite = func() {
				if left--; left == 0 {
					cancel()
				}
			}
			err := sys.apply(ctx, job)
			cancel()
			if more = errors.Is(err, context.Canceled); more {
				mustHaveReached(t, Untouched, job, old)
			} else {
				must(t, err)
				mustHaveReached(t, Applied, job, old)
			}
		}
	})
}
