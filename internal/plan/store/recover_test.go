package store

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sbx/internal/plan"
	"sbx/internal/statefile"
)

const childVariable = "SBX_STORE_TEST_CHILD"

// A child does what its arguments say, and is killed as soon as the file a is gone or back.
func TestMain(m *testing.M) {
	h := home(os.Getenv(childVariable))
	if h == "" {
		os.Exit(m.Run())
	}
	s, had := h.open(), h.hasA()
	die := func(int, int) {
		if h.hasA() != had {
			check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
			select {}
		}
	}
	if os.Args[1] == "apply" {
		check(s.Apply(context.Background(), ID(os.Args[2]), die))
	} else {
		must(s.Rollback(context.Background(), ID(os.Args[2]), false, die))
	}
}

func (h home) hasA() bool {
	_, err := os.Stat(h.file("a"))
	return err == nil
}

func (h home) kill(t *testing.T, work string, id ID) {
	t.Helper()
	child := exec.Command(must(os.Executable()), work, string(id))
	child.Env = append(os.Environ(), childVariable+"="+string(h))
	output, err := child.CombinedOutput()
	if err == nil || !strings.Contains(err.Error(), "killed") {
		t.Fatalf("the child was not killed: %v\n%s", err, output)
	}
}

const newTree = "c=old a, d=old b"

func (h home) twoMoves(s *Store) ID {
	return approved(s, h.file(""), plan.Operation{Op: plan.Move, Path: "a", To: "c"}, plan.Operation{Op: plan.Move, Path: "inner/b", To: "d"})
}

func wantNotice(t *testing.T, s *Store, text string) {
	t.Helper()
	if notices := s.Notices(); len(notices) != 1 || !strings.Contains(notices[0], text) {
		t.Errorf("got the notices %q, want one with %q", notices, text)
	}
}

func TestOpenRecoversAfterAKill(t *testing.T) {
	h := newHome(t, "")
	id := h.twoMoves(h.store(t))
	h.kill(t, "apply", id)
	s := h.store(t)
	wantNotice(t, s, "recovered the interrupted apply of plan "+string(id))
	equal(t, "tree", h.tree(), oldTree)
	equal(t, "state", must(s.Get(id)).State, Approved)

	check(s.Apply(t.Context(), id, nil))
	h.kill(t, "rollback", id)
	s = h.store(t)
	wantNotice(t, s, "recovered the interrupted rollback")
	equal(t, "tree", h.tree(), newTree)
	must(s.Rollback(t.Context(), id, false, nil))
	equal(t, "tree", h.tree(), oldTree)
}

func TestApplyBeginsWithRecovery(t *testing.T) {
	h := newHome(t, "")
	s := h.store(t)
	inner := approved(s, h.file("inner"), create("e"))
	h.kill(t, "apply", h.twoMoves(s))
	check(s.Apply(t.Context(), inner, nil))
	wantNotice(t, s, "recovered")
	equal(t, "tree", h.tree(), oldTree+", inner/e=new")
}

func TestLiveWorkIsLeftAloneAndHoldsItsTree(t *testing.T) {
	h := newHome(t, "")
	s := h.store(t)
	id, met := h.twoMoves(s), false
	check(s.Apply(t.Context(), id, func(int, int) {
		if h.hasA() || met {
			return
		}
		met = true
		other := h.store(t)
		equal(t, "notices", len(other.Notices()), 0)
		equal(t, "state", must(other.Get(id)).State, Applying)
		equal(t, "rejection refused", errors.Is(other.Reject(id, ""), ErrState), true)
		for root, taken := range map[string]bool{h.file(""): true, h.file("inner"): true, string(h): true, h.file("") + "2": false} {
			lock, err := other.tryLockTree(root)
			equal(t, root, errors.Is(err, statefile.ErrLocked), taken)
			lock.unlock()
		}
	}))
	equal(t, "met half-way", met, true)
	equal(t, "tree", h.tree(), newTree)
}

func TestCancellingLeavesTheOldTree(t *testing.T) {
	h := newHome(t, "")
	s := h.store(t)
	id := h.twoMoves(s)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := s.Apply(ctx, id, func(int, int) {
		if !h.hasA() {
			cancel()
		}
	})
	wantError(t, err, "canceled")
	equal(t, "tree", h.tree(), oldTree)
	check(s.Apply(t.Context(), id, nil))
	equal(t, "tree", h.tree(), newTree)
}

func TestAnAbandonedStageBecomesAPlan(t *testing.T) {
	h := newHome(t, "")
	first := h.open()
	h.staged(first, "new a")
	must(first.NewStage("copy", nil)) // no command ran in this one
	equal(t, "plans while it is live", len(must(h.store(t).List())), 0)
	check(first.Close())

	s := h.store(t)
	wantNotice(t, s, "recovered an interrupted staged run")
	equal(t, "plans", len(must(h.store(t).List())), 1)
	equal(t, "stages left", len(must(os.ReadDir(filepath.Join(s.dir, stagesDir)))), 0)
	check(s.Approve(Last, ""))
	check(s.Apply(t.Context(), Last, nil))
	equal(t, "tree", h.tree(), "a=new a, inner/b=old b")
}

func TestPeekNoticesOnlyDeadWorkAndRecoversNothing(t *testing.T) {
	h := newHome(t, "")
	peek := func(when string, want bool) []Record {
		records, interrupted, err := Peek(h.paths(), nil)
		check(err)
		equal(t, "interrupted "+when, interrupted, want)
		return records
	}
	peek("before any plan", false)

	s := h.open()
	id := h.twoMoves(s)
	h.kill(t, "apply", id)
	equal(t, "state", peek("after a kill", true)[0].State, Applying)
	check(s.Apply(t.Context(), id, func(int, int) { peek("during an apply", false) }))

	must(s.NewStage("copy", nil))
	peek("beside a live stage", false)
	check(s.Close())
	peek("beside an abandoned stage", true)
}
