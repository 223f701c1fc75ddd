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
	req := Request{Root: root, Dir: dir, Steps: sampleSteps, Base: baseOf(panicker{}, root)}
	sys := realSystem()
	sys.beforeWrite = func() {
		if left--; left == 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}
	if err := reach(context.Background(), sys, goal, req); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	syscall.Exit(0) // os.Exit lingers under the race detector
}

// reach applies, rolls back by force, or else recovers.
func reach(ctx context.Context, sys *system, goal State, req Request) (err error) {
	switch goal {
	case Applied:
		err = sys.apply(ctx, req)
	case RolledBack:
		_, err = sys.rollback(ctx, req.Dir, true, nil)
	default:
		_, err = sys.recover(req.Dir)
	}
	return err
}

func killed(t *testing.T, goal State, req Request, n int) bool {
	t.Helper()
	if testnet.Race() {
		testnet.LeaveTo(t, testnet.StepUnprivileged, "hundreds of processes are too slow with the race detector")
	}
	out, err := exec.Command("/proc/self/exe", victimFlag, string(goal), req.Root, req.Dir, strconv.Itoa(n)).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL {
		return true
	}
	if err != nil {
		t.Fatalf("before write %d: %v: %s", n, err, out)
	}
	return false
}

func mustHaveReached(t *testing.T, goal State, req Request, old picture) {
	t.Helper()
	mustBeIn(t, req.Dir, goal)
	if goal == Applied {
		roughly(t, req.Root).mustBe(t, sampleResult)
		return
	}
	exactly(t, req.Root).mustBe(t, old)
	if left, _ := os.ReadDir(filepath.Join(req.Dir, backupDir)); len(left) > 0 {
		t.Fatalf("left in the backups: %v", left)
	}
}

// finishAfterKill checks that recovery gives the old or the new tree, and that
// the plan can go all the way from there.
func finishAfterKill(t *testing.T, req Request, old picture) State {
	t.Helper()
	state, err := Recover(req.Dir)
	must(t, err)
	mustHaveReached(t, state, req, old)
	if state == Untouched {
		must(t, Apply(t.Context(), req))
	}
	if state != RolledBack {
		must(t, reach(t.Context(), realSystem(), RolledBack, req))
	}
	mustHaveReached(t, RolledBack, req, old)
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
			req := sample(t, root, state)
			old := exactly(t, req.Root)
			more = killed(t, Applied, req, n)
			ends[finishAfterKill(t, req, old)]++
			mustHaveKept(t, req.Dir)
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
			req := sample(t, root, state)
			old := exactly(t, req.Root)
			must(t, Apply(t.Context(), req))
			must(t, os.WriteFile(filepath.Join(req.Root, "gone"), []byte("later"), 0))
			edited := exactly(t, req.Root)
			more = killed(t, RolledBack, req, n)
			end, err := Recover(req.Dir)
			must(t, err)
			if ends[end]++; end == Applied {
				exactly(t, req.Root).mustBe(t, edited)
				must(t, reach(t.Context(), realSystem(), RolledBack, req))
			}
			mustHaveReached(t, RolledBack, req, old)
			mustHaveKept(t, req.Dir, "later")
		}
		if t.Log(ends); ends[Applied] < len(sampleSteps) || ends[RolledBack] < 2 {
			t.Errorf("the kills missed a phase")
		}
	})
}

// abandon stops the work with all changes made and none committed.
func abandon(t *testing.T, goal State, req Request) {
	defer func() {
		_ = recover()
		mustBeIn(t, req.Dir, Interrupted)
	}()
	req.Progress = func(done, total int) {
		if done == total {
			panic("abandoned")
		}
	}
	if goal == Applied {
		must(t, Apply(t.Context(), req))
	}
	_, err := Rollback(t.Context(), req.Dir, false, req.Progress)
	must(t, err)
}

func TestKillRecoveryAtEveryWrite(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) {
		for _, goal := range []State{Applied, RolledBack} {
			n := 1
			for more := true; more; n++ {
				req := sample(t, root, state)
				old := exactly(t, req.Root)
				if goal == RolledBack {
					must(t, Apply(t.Context(), req))
				}
				abandon(t, goal, req)
				more = killed(t, Interrupted, req, n)
				if finishAfterKill(t, req, old) == goal {
					t.Fatalf("write %d: %v without a commit", n, goal)
				}
				mustHaveKept(t, req.Dir)
			}
			t.Log(n-2, "kills")
		}
	})
}

func TestRecoveryKeepsEditsMadeMeanwhile(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) {
		plant(t, root, "a=a", "b=b")
		old := exactly(t, root)
		req := requestOf(t, root, state, remove("a"), remove("b"), write("b", "new"))
		abandon(t, Applied, req)
		plant(t, root, "a=later", "b=later")
		_, err := Recover(req.Dir)
		must(t, err)
		exactly(t, root).mustBe(t, old)
		mustHaveKept(t, req.Dir, "later", "later")
	})
}

func TestRecoveryKeepsEditToRestoredFile(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) {
		plant(t, root, "a=a")
		req := requestOf(t, root, state, remove("a"))
		must(t, Apply(t.Context(), req))
		applied := exactly(t, root)
		abandon(t, RolledBack, req)
		plant(t, root, "a=later")
		must(t, reach(t.Context(), realSystem(), Interrupted, req))
		exactly(t, root).mustBe(t, applied)
		mustHaveKept(t, req.Dir, "later")
	})
}

func TestCancelAtEveryWrite(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) {
		for n, more := 1, true; more; n++ {
			req := sample(t, root, state)
			old := exactly(t, req.Root)
			ctx, cancel := context.WithCancel(t.Context())
			left, sys := n, realSystem()
			sys.beforeWrite = func() {
				if left--; left == 0 {
					cancel()
				}
			}
			err := sys.apply(ctx, req)
			cancel()
			if more = errors.Is(err, context.Canceled); more {
				mustHaveReached(t, Untouched, req, old)
			} else {
				must(t, err)
				mustHaveReached(t, Applied, req, old)
			}
		}
	})
}
