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

// A home is a user's home folder, with a project and sbx's files in it.
type home string

func newHome(t *testing.T, settings string) home {
	h := home(physical(t.TempDir()))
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

func (h home) desk(t *testing.T) *Store {
	d := h.open()
	t.Cleanup(func() { check(d.Close()) })
	return d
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

func submit(d *Store, o Origin, root string, operations ...plan.Operation) (Record, error) {
	p := plan.Plan{Root: root, Description: "a test", Operations: operations}
	return d.Submit(strings.NewReader(string(p.Encode())), o)
}

func approved(d *Store, root string, operations ...plan.Operation) ID {
	r := must(submit(d, Origin{Kind: Host, Root: root}, ".", operations...))
	check(d.Approve(r.ID, r.Digest))
	return r.ID
}

func create(path string) plan.Operation {
	return plan.Operation{Op: plan.Write, Path: path, Content: "new"}
}

// staged returns a stage in which a command has rewritten the file a.
func (h home) staged(d *Store, content string) *stage.Stage {
	s := must(d.NewStage(stage.Copy, nil))
	layout := must(s.Prepare(context.Background(), plan.Project{Root: h.file("")}))
	write(filepath.Join(layout.Copy, "a"), content)
	return s
}

const oldTree = "a=old a, inner/b=old b"

func TestAPlanIsAppliedOnce(t *testing.T) {
	h := newHome(t, "")
	id := approved(h.desk(t), h.file(""), create("c"))
	errs := make([]error, 4)
	var all sync.WaitGroup
	for i := range errs {
		d := h.desk(t)
		all.Go(func() { errs[i] = d.Apply(t.Context(), id, nil) })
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
	equal(t, "state", must(h.desk(t).Get(id)).State, Applied)
}

func TestTheRuleCannotBeRacedOrReset(t *testing.T) {
	h := newHome(t, "[plan.auto]\nmax-operations = 2\nmax-bytes = \"1K\"")
	d := h.desk(t)
	var ids []ID
	for i := range 6 { // each on its own root, so that no turn orders them
		root := h.file(fmt.Sprint(i))
		check(os.Mkdir(root, 0o700))
		ids = append(ids, must(submit(d, Origin{Kind: Host, Root: root}, ".", create("c"))).ID)
	}
	applyAll := func() {
		var all sync.WaitGroup
		for _, id := range ids {
			all.Go(func() {
				if err := d.Apply(t.Context(), id, nil); err != nil && !errors.Is(err, ErrNotApproved) && !errors.Is(err, ErrState) {
					t.Error(err)
				}
			})
		}
		all.Wait()
	}
	applyAll()
	equal(t, "applied", strings.Count(h.tree(), "=new"), 2)
	equal(t, "pruned", len(must(d.Prune(t.Context(), 0, false))), 2)
	applyAll()
	equal(t, "applied after pruning", strings.Count(h.tree(), "=new"), 2)

	for _, id := range ids {
		must(d.update(id, func(r *Record) error {
			r.Granted = r.Granted.Add(-d.settings.Plan.Auto.Window)
			return nil
		}))
	}
	applyAll()
	equal(t, "applied a window later", strings.Count(h.tree(), "=new"), 4)

	write(d.folder(ids[0]).record(), "{")
	wantError(t, d.permit(Record{}), "unreadable plan")
}

// This is the worst order for a race: both plans have been told that they fit.
func TestTheRuleIsAskedAgainAsItIsCharged(t *testing.T) {
	h := newHome(t, "[plan.auto]\nmax-operations = 1\nmax-bytes = \"1K\"")
	d := h.desk(t)
	var reviews []Review
	for _, root := range []string{h.file(""), h.file("inner")} {
		r := must(submit(d, Origin{Kind: Host, Root: root}, ".", create("c")))
		check(d.permit(r))
		reviews = append(reviews, must(d.Review(r.ID)))
	}
	must(d.begin(reviews[0]))
	_, err := d.begin(reviews[1])
	wantError(t, err, "2 operations within 1d")
}

func TestApprovalIsBoundToContent(t *testing.T) {
	h := newHome(t, "")
	d := h.desk(t)
	content := strings.Repeat("\xff", 5000)
	r, _, err := d.SubmitStage(t.Context(), h.staged(d, content), "rewrite a", "")
	check(err)
	wantError(t, d.Approve(r.ID, digestOf(nil)), "does not have the digest")
	wantError(t, d.Approve(r.ID, r.Digest[:4]), "does not have the digest")
	check(d.Approve(r.ID, r.Digest))

	f := d.folder(r.ID)
	for _, file := range []string{f.plan(), filepath.Join(f.blobs(), digestOf([]byte(content)))} {
		was := string(must(os.ReadFile(file)))
		check(os.Remove(file))
		write(file, was[:len(was)-1]+" ")
		if err := d.Apply(t.Context(), r.ID, nil); err == nil {
			t.Errorf("applied with a changed %s", file)
		}
		equal(t, "tree", h.tree(), oldTree)
		write(file, was)
	}
	check(d.Apply(t.Context(), r.ID, nil))
	equal(t, "content", string(must(os.ReadFile(h.file("a")))), content)
}

func TestASandboxIsBoundToItsRoot(t *testing.T) {
	h := newHome(t, "[plan]\nroots = [\"~\"]")
	d := h.desk(t)
	inbox := Origin{Kind: Inbox, Root: h.file(""), Hidden: []string{"inner"}}
	for _, root := range []string{"..", "~", "inner"} {
		_, err := submit(d, inbox, root, create("c"))
		wantError(t, err, "is bound to")
		must(submit(d, Origin{Kind: Host, Root: h.file("")}, root, create("c")))
	}
	equal(t, "problems with a hidden path", must(submit(d, inbox, ".", create("inner/c"))).Problems, 1)
	equal(t, "problems with another", must(submit(d, inbox, ".", create("c"))).Problems, 0)
}

func TestOddNamesAreStoredWhole(t *testing.T) {
	h := newHome(t, "")
	const odd = "x \\n\n\x1b\"\xff"
	write(h.file(odd+"/"+odd), "odd")
	o := Origin{Kind: API, Root: h.file(odd), Hidden: []string{odd + "2"}, Key: odd}
	d := h.desk(t)
	first := must(submit(d, o, ".", plan.Operation{Op: plan.Delete, Path: odd}))
	again := must(submit(d, o, ".", create("c")))
	equal(t, "ID for the same key", again.ID, first.ID)
	equal(t, "root", again.Root, o.Root)
	equal(t, "hidden", again.Origin.Hidden[0], odd+"2")

	check(d.Approve(Last, ""))
	check(d.Apply(t.Context(), Last, nil))
	equal(t, "files left", len(must(os.ReadDir(o.Root))), 0)
	_, applied, err := d.History(Last)
	check(err)
	equal(t, "logged", applied[0], audit.PlanOperation{Number: 1, Op: "delete", Path: odd})
}

func TestOnlyApplyingNeedsTheLog(t *testing.T) {
	h := newHome(t, "")
	d := h.open()
	first, second := approved(d, h.file(""), create("c")), approved(d, h.file(""), create("d"))
	check(d.Apply(t.Context(), first, nil))
	check(d.Close())
	check(os.Remove(h.paths().Log()))
	check(os.Mkdir(h.paths().Log(), 0o700))

	d = h.desk(t)
	wantError(t, d.Apply(t.Context(), second, nil), "cannot open the log")
	must(d.Rollback(t.Context(), first, false, nil))
	equal(t, "tree", h.tree(), oldTree)
	equal(t, "notices", len(d.Notices()), 2)
}

func TestAStageOutlivesAPlanThatCouldNotBeRead(t *testing.T) {
	h := newHome(t, "")
	d := h.desk(t)
	_, _, err := d.SubmitStage(t.Context(), h.staged(d, "work"), strings.Repeat("x", plan.MaxDescription+1), "")
	wantError(t, err, "do not fit in a plan")
	check(d.Recover())
	equal(t, "operations", len(must(d.Review(must(d.List())[0].ID)).Plan.Operations), 1)
}
