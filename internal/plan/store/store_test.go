package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/plan"
	"sbx/internal/plan/stage"
	"sbx/internal/sandbox"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// A home is a user's home directory, with a project and sbx's files in it.
type home string

func newHome(t *testing.T, settings string) home {
	h := home(realPath(t.TempDir()))
	write(h.paths().File(), settings)
	write(h.file("a"), "old a")
	write(h.file("inner/b"), "old b")
	return h
}

func (h home) paths() config.Paths {
	return config.Paths{Home: string(h), Config: filepath.Join(string(h), "config"), State: filepath.Join(string(h), "state")}
}

func (h home) file(name string) string { return filepath.Join(string(h), "project", name) }

func (h home) open() *Store {
	return must(Open(h.paths(), must(config.Load(h.paths().File())), sandbox.DescribeProject))
}

func (h home) store(t *testing.T) *Store {
	s := h.open()
	t.Cleanup(func() { check(s.Close()) })
	return s
}

// tree returns the project's files with their content.
func (h home) tree() string {
	var files []string
	project := os.DirFS(h.file(""))
	check(fs.WalkDir(project, ".", func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			files = append(files, path+"="+string(must(fs.ReadFile(project, path))))
		}
		return err
	}))
	return strings.Join(files, ", ")
}

func write(path, content string) {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(content), 0o600))
}

func submit(s *Store, o Origin, root string, operations ...plan.Operation) (Record, error) {
	p := plan.Plan{Root: root, Description: "a test", Operations: operations}
	return s.Submit(strings.NewReader(string(p.Encode())), o)
}

func approved(s *Store, root string, operations ...plan.Operation) ID {
	r := must(submit(s, Origin{Kind: Host, Root: root}, ".", operations...))
	check(s.Approve(r.ID, r.Digest))
	return r.ID
}

func create(path string) plan.Operation {
	return plan.Operation{Op: plan.Write, Path: path, Content: "new"}
}

// staged returns a stage in which a command has rewritten the file a.
func (h home) staged(s *Store, content string) *stage.Stage {
	st := must(s.NewStage(stage.Copy, nil))
	layout := must(st.Prepare(context.Background(), plan.Project{Root: h.file("")}))
	write(filepath.Join(layout.Copy, "a"), content)
	return st
}

const oldTree = "a=old a, inner/b=old b"

func TestAPlanIsAppliedOnce(t *testing.T) {
	h := newHome(t, "")
	id := approved(h.store(t), h.file(""), create("c"))
	errs := make([]error, 4)
	var all sync.WaitGroup
	for i := range errs {
		s := h.store(t)
		all.Go(func() { errs[i] = s.Apply(t.Context(), id, nil) })
	}
	all.Wait()
	refused := 0
	for _, err := range errs {
		if errors.Is(err, ErrState) {
			refused++
		} else if err != nil {
			t.Error(err)
		}
	}
	equal(t, "refused", refused, len(errs)-1)
	equal(t, "state", must(h.store(t).Get(id)).State, Applied)
}

func TestTheRuleCannotBeRacedOrReset(t *testing.T) {
	h := newHome(t, "[plan.auto]\nmax-operations = 2\nmax-bytes = \"1K\"")
	s := h.store(t)
	var ids []ID
	for i := range 6 { // each on its own root, so that no lock orders them
		root := h.file(fmt.Sprint(i))
		check(os.Mkdir(root, 0o700))
		ids = append(ids, must(submit(s, Origin{Kind: Host, Root: root}, ".", create("c"))).ID)
	}
	applyAll := func() {
		var all sync.WaitGroup
		for _, id := range ids {
			all.Go(func() {
				if err := s.Apply(t.Context(), id, nil); err != nil && !errors.Is(err, ErrNotApproved) && !errors.Is(err, ErrState) {
					t.Error(err)
				}
			})
		}
		all.Wait()
	}
	applyAll()
	equal(t, "applied", strings.Count(h.tree(), "=new"), 2)
	equal(t, "pruned", len(must(s.Prune(t.Context(), 0, false))), 2)
	applyAll()
	equal(t, "applied after pruning", strings.Count(h.tree(), "=new"), 2)

	for _, id := range ids {
		must(s.update(id, func(r *Record) error {
			r.Granted = r.Granted.Add(-s.settings.Plan.Auto.Window)
			return nil
		}))
	}
	applyAll()
	equal(t, "applied a window later", strings.Count(h.tree(), "=new"), 4)

	write(s.planDir(ids[0]).record(), "{")
	wantError(t, s.checkApproved(Record{}), "unreadable plan")
}

// This is the worst order for a race: both plans have been told that they fit.
func TestTheRuleIsAskedAgainAsItIsCharged(t *testing.T) {
	h := newHome(t, "[plan.auto]\nmax-operations = 1\nmax-bytes = \"1K\"")
	s := h.store(t)
	var reviews []Review
	for _, root := range []string{h.file(""), h.file("inner")} {
		r := must(submit(s, Origin{Kind: Host, Root: root}, ".", create("c")))
		check(s.checkApproved(r))
		reviews = append(reviews, must(s.Review(r.ID)))
	}
	must(s.begin(reviews[0]))
	_, err := s.begin(reviews[1])
	wantError(t, err, "2 operations within 1d")
}

func TestApprovalIsBoundToContent(t *testing.T) {
	h := newHome(t, "")
	s := h.store(t)
	content := strings.Repeat("\xff", 5000)
	r, _, err := s.SubmitStage(t.Context(), h.staged(s, content), "rewrite a", "")
	check(err)
	wantError(t, s.Approve(r.ID, digestOf(nil)), "does not have the digest")
	wantError(t, s.Approve(r.ID, r.Digest[:4]), "does not have the digest")
	check(s.Approve(r.ID, r.Digest))

	f := s.planDir(r.ID)
	for _, file := range []string{f.plan(), filepath.Join(f.blobs(), digestOf([]byte(content)))} {
		was := string(must(os.ReadFile(file)))
		check(os.Remove(file))
		write(file, was[:len(was)-1]+" ")
		if err := s.Apply(t.Context(), r.ID, nil); err == nil {
			t.Errorf("applied with a changed %s", file)
		}
		equal(t, "tree", h.tree(), oldTree)
		write(file, was)
	}
	check(s.Apply(t.Context(), r.ID, nil))
	equal(t, "content", string(must(os.ReadFile(h.file("a")))), content)
}

func TestASandboxIsBoundToItsRoot(t *testing.T) {
	h := newHome(t, "[plan]\nroots = [\"~\"]")
	s := h.store(t)
	inbox := Origin{Kind: Inbox, Root: h.file(""), Hidden: []string{"inner"}}
	for _, root := range []string{"..", "~", "inner"} {
		_, err := submit(s, inbox, root, create("c"))
		wantError(t, err, "is bound to")
		must(submit(s, Origin{Kind: Host, Root: h.file("")}, root, create("c")))
	}
	equal(t, "problems with a hidden path", must(submit(s, inbox, ".", create("inner/c"))).Problems, 1)
	equal(t, "problems with another", must(submit(s, inbox, ".", create("c"))).Problems, 0)
}

func TestOddNamesAreStoredWhole(t *testing.T) {
	h := newHome(t, "")
	const odd = "x \\n\n\x1b\"\xff"
	write(h.file(odd+"/"+odd), "odd")
	o := Origin{Kind: API, Root: h.file(odd), Hidden: []string{odd + "2"}, Key: odd}
	s := h.store(t)
	first := must(submit(s, o, ".", plan.Operation{Op: plan.Delete, Path: odd}))
	again := must(submit(s, o, ".", create("c")))
	equal(t, "ID for the same key", again.ID, first.ID)
	equal(t, "root", again.Root, o.Root)
	equal(t, "hidden", again.Origin.Hidden[0], odd+"2")

	check(s.Approve(Last, ""))
	check(s.Apply(t.Context(), Last, nil))
	equal(t, "files left", len(must(os.ReadDir(o.Root))), 0)
	_, applied, err := s.History(Last)
	check(err)
	equal(t, "logged", applied[0], audit.PlanOperation{Number: 1, Op: "delete", Path: odd})
}

func TestOnlyApplyingNeedsTheLog(t *testing.T) {
	h := newHome(t, "")
	s := h.open()
	first, second := approved(s, h.file(""), create("c")), approved(s, h.file(""), create("d"))
	check(s.Apply(t.Context(), first, nil))
	check(s.Close())
	check(os.Remove(h.paths().Log()))
	check(os.Mkdir(h.paths().Log(), 0o700))

	s = h.store(t)
	wantError(t, s.Apply(t.Context(), second, nil), "cannot open the log")
	must(s.Rollback(t.Context(), first, false, nil))
	equal(t, "tree", h.tree(), oldTree)
	equal(t, "notices", len(s.Notices()), 2)
}

func TestAStageOutlivesAPlanThatCouldNotBeRead(t *testing.T) {
	h := newHome(t, "")
	s := h.store(t)
	_, _, err := s.SubmitStage(t.Context(), h.staged(s, "work"), strings.Repeat("x", plan.MaxDescription+1), "")
	wantError(t, err, "do not fit in a plan")
	check(s.Recover())
	equal(t, "operations", len(must(s.Review(must(s.List())[0].ID)).Plan.Operations), 1)
}
