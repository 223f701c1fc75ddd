package store

import (
	"context"
	"errors"
	"os"
	"testing"

	"sbx/internal/plan"
)

// plantGit makes the least that git takes for its directory.
func plantGit(dir, settings string) {
	write(dir+"/HEAD", "ref: refs/heads/main\n")
	write(dir+"/config", settings)
	for _, name := range []string{"objects", "refs", "hooks"} {
		check(os.Mkdir(dir+"/"+name, 0o700))
	}
}

func TestRootCannotHideThatItHoldsHooks(t *testing.T) {
	h := newHome(t, "")
	plantGit(h.file("store.git"), "[core]\nbare = true\n")
	plantGit(h.file("x/repo/.git"), "[core]\nhooksPath = tools/checks\n")
	for _, name := range []string{"store.git/hooks/update.d/a", "x/repo/tools/checks/a", "x/repo/src/hooks/a"} {
		write(h.file(name), "old")
	}
	s := h.store(t)
	for root, refused := range map[string]bool{
		"store.git/hooks": true, "store.git/hooks/update.d": true, "x/repo/tools/checks": true, "x/repo/src/hooks": false,
	} {
		r, err := submit(s, Origin{Kind: Host, Root: h.file("")}, root, create("pre-commit"))
		equal(t, "a hook in "+root+" is refused", err != nil || r.Problems > 0, refused)
	}
	r := must(submit(s, Origin{Kind: Host, Root: h.file("")}, "x/repo/tools", create("checks/pre-commit")))
	equal(t, "problems of a hook below the root", r.Problems, 1)
}

func TestHooksOfNestedRepository(t *testing.T) {
	h := newHome(t, "")
	plantGit(h.file("x/repo/.git"), "[core]\nhooksPath = checks\n")
	write(h.file("x/repo/checks/a"), "old")
	s := h.store(t)
	refused := func(operations ...plan.Operation) bool {
		return must(submit(s, Origin{Kind: Inbox, Root: h.file("")}, ".", operations...)).Problems > 0
	}
	move := plan.Operation{Op: plan.Move, Path: "x", To: "y"}
	equal(t, "a source file", refused(create("x/repo/main.go")), false)
	equal(t, "a move", refused(move), false)
	equal(t, "a hook", refused(create("x/repo/checks/pre-commit")), true)
	equal(t, "a hook after a move", refused(move, create("y/repo/checks/pre-commit")), true)
}

func TestLastCannotBeSwapped(t *testing.T) {
	h := newHome(t, "")
	s, inbox := h.store(t), Origin{Kind: Inbox, Root: h.file("")}
	read := must(submit(s, inbox, ".", create("harmless")))
	check(s.ConfirmLast(read))
	wantError(t, s.ConfirmLast(must(submit(s, inbox, ".", create("unread")))), "after you read plan "+string(read.ID))
}

func TestRuleMovesNoProtectedPath(t *testing.T) {
	h := newHome(t, "[plan.auto]\nmax-operations = 10\n")
	write(h.file("vendor/pkg/.vscode/tasks.json"), "{}")
	s := h.store(t)
	move := func(from, to string) ID {
		return must(submit(s, Origin{Kind: Inbox, Root: h.file("")}, ".", plan.Operation{Op: plan.Move, Path: from, To: to})).ID
	}
	check(s.Apply(context.Background(), move("inner", "outer"), nil))

	id := move("vendor/pkg", "app")
	if err := s.Apply(context.Background(), id, nil); !errors.Is(err, ErrNotApproved) {
		t.Fatalf("got %v, want ErrNotApproved", err)
	}
	check(s.Approve(id, ""))
	check(s.Apply(context.Background(), id, nil))
}
