//go:build linux

package apply

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/internal/plan"
)

func roundTrip(t *testing.T, req Request) {
	t.Helper()
	old := exactly(t, req.Root)
	must(t, Apply(t.Context(), req))
	mustHaveReached(t, Applied, req, old)
	if Apply(t.Context(), req) == nil {
		t.Fatal("applied twice")
	}
	_, err := Rollback(t.Context(), req.Dir, false, nil)
	must(t, err)
	mustHaveReached(t, RolledBack, req, old)
	mustHaveKept(t, req.Dir)
}

func mustFail(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestRoundTrip(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) { roundTrip(t, sample(t, root, state)) })
}

func TestFileSystemWithoutModesOrExclusiveRenames(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) {
		sys := realSystem()
		sys.renameNoReplace = func(_, _ entry) error { return unix.EINVAL }
		sys.chmod = func(int, string, fs.FileMode) error { return unix.ENOTSUP }
		plant(t, root, "a=a", "b=b")
		req := requestOf(t, root, state, remove("a"), write("a", "new"), move("b", "c"), chmod("c", 0o600))
		must(t, sys.apply(t.Context(), req))
		_, err := sys.rollback(t.Context(), req.Dir, false, nil)
		must(t, err)
		if got := roughly(t, root); len(got) != 3 || !strings.HasSuffix(got["a"], " a") || got["b"] != "-rw-r--r-- b" {
			t.Errorf("got %q", got)
		}
	})
}

// meddle calls do once the request's first change is made.
func meddle(req *Request, do func()) {
	req.Progress = func(done, _ int) {
		if done == 1 {
			do()
		}
	}
}

func TestNeverReplaces(t *testing.T) {
	for _, rename := range []func(_, _ entry) error{renameNoReplace, func(_, _ entry) error { return unix.EINVAL }} {
		sys := realSystem()
		sys.renameNoReplace = rename
		root := scratch(t, memory)
		plant(t, root, "a=a", "b=b")
		want := roughly(t, root)
		req := requestOf(t, root, scratch(t, memory), move("a", "x"), move("b", "y"))
		meddle(&req, func() { plant(t, root, "y=b") })
		mustFail(t, sys.apply(t.Context(), req), ErrChanged)
		want["y"] = want["b"]
		roughly(t, root).mustBe(t, want)
	}
}

func TestRefusesChangedFile(t *testing.T) {
	for _, midway := range []bool{false, true} {
		root := scratch(t, memory)
		plant(t, root, "a=a", "b=b")
		want := roughly(t, root)
		req := requestOf(t, root, scratch(t, memory), remove("a"), remove("b"))
		edit := func() { must(t, os.WriteFile(filepath.Join(root, "b"), []byte("B"), 0)) }
		if midway {
			meddle(&req, edit)
		} else {
			edit()
		}
		mustFail(t, Apply(t.Context(), req), ErrChanged)
		mustFail(t, Apply(t.Context(), req), ErrChanged)
		want["b"] = strings.TrimSuffix(want["b"], "b") + "B"
		roughly(t, root).mustBe(t, want)
	}
}

func TestSwappedLinkRedirectsNothing(t *testing.T) {
	for _, target := range []string{"decoy", "../outside"} {
		for _, step := range []plan.Step{remove("d/f"), chmod("d/f", 0o600), chmod("d", 0o700), move("a", "d/a"), write("d/new", ""), cp("d/f", "g")} {
			top := scratch(t, memory)
			plant(t, top, "outside/", "outside/f=f", "root/", "root/a=a", "root/d/", "root/d/f=f", "root/decoy/", "root/decoy/f=f")
			root := filepath.Join(top, "root")
			old := exactly(t, filepath.Join(root, target))
			req := requestOf(t, root, scratch(t, memory), write("first", ""), step)
			req.Base = nil // or its check would notice the link first
			meddle(&req, func() {
				must(t, os.Rename(filepath.Join(root, "d"), filepath.Join(root, "real")))
				must(t, os.Symlink(target, filepath.Join(root, "d")))
			})
			if Apply(t.Context(), req) == nil {
				t.Errorf("%s %s went through a link to %s", step.Action, step.Path, target)
			}
			mustBeIn(t, req.Dir, Untouched)
			exactly(t, filepath.Join(root, "d")+"/").mustBe(t, old) // by way of the link, which does lead there
		}
	}
}

func TestRefusesBadSteps(t *testing.T) {
	root, state := scratch(t, memory), scratch(t, memory)
	plant(t, root, "d/", "d/f=f", "l->d")
	good, forged := blobOf([]byte("good")), blobOf([]byte("promised"))
	plant(t, state, string(good)+"=good", string(forged)+"=forged", "alias->"+root)
	old := exactly(t, root)
	apply := func(root string, step plan.Step) error {
		return Apply(t.Context(), Request{Root: root, Dir: filepath.Join(state, "plan"), Blobs: state, Steps: []plan.Step{step}})
	}
	blob := func(b plan.Blob) plan.Step { return plan.Step{Action: plan.MakeFile, Path: "x", Blob: b, Mode: 0o600} }
	for _, step := range []plan.Step{
		write("../x", ""), write("/x", ""), remove("."), remove("l/f"), chmod("l", 0o700), write("d/f", ""),
		move("d", "d/e"), blob(forged), blob("../x"), {Action: "burn", Path: "d"},
	} {
		if apply(root, step) == nil {
			t.Fatalf("applied %+v", step)
		}
		exactly(t, root).mustBe(t, old)
	}
	if apply(filepath.Join(state, "alias"), blob(good)) == nil {
		t.Fatal("followed a link to the root")
	}
	must(t, apply(root, blob(good)))
	if got := roughly(t, root)["x"]; got != "-rw------- good" {
		t.Errorf("x is %q", got)
	}
}

func TestRollbackAndLaterEdits(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) {
		plant(t, root, "deleted=1", "rewritten=2", "from/", "from/moved=3", "mode=4")
		must(t, unix.Mkfifo(filepath.Join(root, "pipe"), 0o600))
		old := exactly(t, root)
		req := requestOf(t, root, state, remove("deleted"), remove("rewritten"), write("rewritten", "new"),
			mkdir("made", 0o755), move("from/moved", "made/moved"), chmod("mode", 0o600), remove("pipe"))
		must(t, Apply(t.Context(), req))
		must(t, os.Remove(filepath.Join(root, "from")))
		must(t, os.Chmod(filepath.Join(root, "mode"), 0o666))
		plant(t, root, "deleted=later", "rewritten=NEW", "made/extra=later", "from=later")
		edited := exactly(t, root)

		_, err := Rollback(t.Context(), req.Dir, false, nil)
		conflict, _ := errors.AsType[*Conflict](err)
		if conflict == nil || !slices.Equal(conflict.Paths, []string{"deleted", "from", "made/extra", "mode", "rewritten"}) {
			t.Fatalf("got %v", err)
		}
		exactly(t, root).mustBe(t, edited)

		kept, err := Rollback(t.Context(), req.Dir, true, nil)
		must(t, err)
		exactly(t, root).mustBe(t, old)
		must(t, DropBackups(req.Dir))
		got := picture{}
		for _, path := range kept {
			for rel, what := range roughly(t, path) {
				_, got[filepath.Join(filepath.Base(path), rel)], _ = strings.Cut(what, " ")
			}
		}
		got.mustBe(t, picture{"deleted": "later", "rewritten": "NEW", "made/extra": "later", "from": "later"})
	})
}

func TestRollbackRefusesAnotherDirectoryAtTheRoot(t *testing.T) {
	root := scratch(t, memory)
	plant(t, root, "p/", "p/a=a")
	req := requestOf(t, root+"/p", scratch(t, memory), remove("a"))
	must(t, Apply(t.Context(), req))
	must(t, errors.Join(os.Rename(req.Root, root+"/away"), os.Mkdir(req.Root, 0o755)))
	if _, err := Rollback(t.Context(), req.Dir, false, nil); err == nil {
		t.Fatal("the backup went into the wrong folder")
	}
	must(t, errors.Join(os.Remove(req.Root), os.Rename(root+"/away", req.Root)))
	_, err := Rollback(t.Context(), req.Dir, false, nil)
	must(t, err)
}

func TestDropBackups(t *testing.T) {
	req := sample(t, scratch(t, memory), scratch(t, memory))
	abandon(t, Applied, req)
	if DropBackups(req.Dir) == nil {
		t.Fatal("dropped what recovery needs")
	}
	must(t, reach(t.Context(), realSystem(), Interrupted, req))
	must(t, Apply(t.Context(), req))
	must(t, DropBackups(req.Dir))
	_, err := os.Stat(filepath.Join(req.Dir, backupDir))
	mustFail(t, err, os.ErrNotExist)
	mustFail(t, reach(t.Context(), realSystem(), RolledBack, req), ErrNoBackups)
	mustHaveReached(t, Applied, req, nil)
}
