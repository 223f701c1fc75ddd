// Package restore turns the difference between two snapshots into plans, so that
// the journalled apply can make the real files go from one to the other. Start at [New].
package restore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/fstree"
	"sbx/internal/plan"
	"sbx/internal/plan/apply"
	"sbx/internal/snapshot"
)

// A Restore takes the real files from one tree to another. The steps are
// [Restore.MakeAccessible], applying the Plans, and [Restore.SetModesAndTimes].
type Restore struct {
	Changes []snapshot.Change // Before is what is there now

	store    *snapshot.Store
	from, to *snapshot.Tree
	byInode  map[uint64][]snapshot.Change // the changes of each real file, which may have several names
}

// New returns the Restore from the tree that the real files match, to one in
// which all that differs is saved in store.
func New(store *snapshot.Store, from, to *snapshot.Tree) *Restore {
	r := &Restore{Changes: snapshot.Diff(from, to), store: store, from: from, to: to, byInode: map[uint64][]snapshot.Change{}}
	for _, c := range r.Changes {
		if c.Before.IsFile() {
			r.byInode[c.Before.Inode] = append(r.byInode[c.Before.Inode], c)
		}
	}
	return r
}

// Plans returns a plan for each file system that has changes, so nearly always one.
func (r *Restore) Plans() (plans []*plan.Plan) {
	volumes := newVolumes(r.to.Roots())
	type placed struct {
		top string
		plan.Operation
	}
	var operations []placed
	var tops []string
	add := func(o plan.Operation) {
		top := volumes.topOf(filepath.Dir(o.Path))
		if operations = append(operations, placed{top, o}); !slices.Contains(tops, top) {
			tops = append(tops, top)
		}
	}
	changes := slices.DeleteFunc(slices.Clone(r.Changes), func(c snapshot.Change) bool { return slices.Contains(volumes.roots, c.Path) })
	// A cache waits at the top while the directories around it are deleted and made.
	var arrivals []plan.Operation
	moves := r.movedCaches()
	for _, c := range slices.Backward(changes) {
		if top := volumes.topOf(filepath.Dir(c.Path)); moves[c.Path] != "" && top == volumes.topOf(filepath.Dir(moves[c.Path])) {
			aside := fmt.Sprint(top, "/.sbx-moving-", len(arrivals))
			add(plan.Operation{Op: plan.Move, Path: c.Path, To: aside})
			arrivals = append(arrivals, plan.Operation{Op: plan.Move, Path: aside, To: moves[c.Path]})
		} else if mustDelete(c) {
			add(plan.Operation{Op: plan.Delete, Path: c.Path, Recursive: c.Before.Skipped != 0})
		}
	}
	for _, c := range changes {
		if o, ok := r.operationFor(c); ok {
			add(o)
		}
	}

	for _, o := range arrivals {
		add(o)
	}

	roots := volumes.join(tops)
	for _, o := range operations {
		root := roots[o.top]
		i := slices.IndexFunc(plans, func(p *plan.Plan) bool { return p.Root == root })
		if i < 0 {
			i, plans = len(plans), append(plans, &plan.Plan{Root: root})
		}
		if o.Path = o.Path[len(root)+1:]; o.Op == plan.Move {
			o.To = o.To[len(root)+1:]
		}
		plans[i].Operations = append(plans[i].Operations, o.Operation)
	}
	return plans
}

func mustDelete(c snapshot.Change) bool {
	return c.Before != nil && (c.After == nil || c.Before.Mode.IsDir() != c.After.Mode.IsDir())
}

// operationFor returns the operation that makes c's After, once the deletions are done.
func (r *Restore) operationFor(c snapshot.Change) (o plan.Operation, ok bool) {
	e := c.After
	if !e.IsSaved() {
		return o, false
	}
	exists := c.Before != nil && !mustDelete(c)
	o = plan.Operation{Path: c.Path, Mode: new(e.Mode &^ fs.ModeType)}
	switch {
	case e.IsLink():
		o.Op, o.To, o.Mode = plan.Symlink, e.Target, nil
	case c.TimeOnly():
		return o, false
	case e.IsDir() && !exists:
		o.Op = plan.Mkdir
		return o, true
	case e.IsDir():
		o.Op = plan.Chmod
		return o, true
	case r.needsOnlyMode(c):
		o.Op = plan.Chmod
		return o, r.byInode[e.Inode][0].Path == c.Path // which sets that of its other names too
	case e.Size == 0:
		o.Op = plan.Write
	default:
		o.Op, o.Blob = plan.Write, plan.Blob(e.Sum.String())
	}
	o.ModTime, o.Overwrite = time.Unix(0, e.Modified), exists
	return o, true
}

// needsOnlyMode reports whether a chmod gives a file, under each of its names, what it needs.
func (r *Restore) needsOnlyMode(c snapshot.Change) bool {
	return c.Before.IsFile() && !slices.ContainsFunc(r.byInode[c.Before.Inode], func(name snapshot.Change) bool {
		want := name.After
		return !want.IsFile() || want.Inode != c.Before.Inode || want.Sum != c.Before.Sum || want.Mode != c.After.Mode
	})
}

// movedCaches returns where each cache has to go that is in the wrong place.
func (r *Restore) movedCaches() map[string]string {
	wanted, moves := map[uint64]string{}, map[string]string{}
	for _, c := range r.Changes {
		if c.Before == nil && c.After.Skipped == snapshot.Rebuildable {
			wanted[c.After.Inode] = c.Path
		}
	}
	for _, c := range r.Changes {
		if c.After == nil && c.Before.Skipped == snapshot.Rebuildable && wanted[c.Before.Inode] != "" {
			moves[c.Path] = wanted[c.Before.Inode]
		}
	}
	return moves
}

// Verify checks all the saved data that the plans write, and names each damaged file.
func (r *Restore) Verify(ctx context.Context) (damaged []string, err error) {
	for _, c := range r.Changes {
		if o, _ := r.operationFor(c); o.Blob != "" {
			if failure := r.store.Verify(ctx, c.After.Sum); errors.Is(failure, snapshot.ErrDamaged) {
				damaged, err = append(damaged, c.Path), failure
			} else if failure != nil {
				return nil, failure
			}
		}
	}
	return damaged, err
}

// LinkBlobs puts the blobs of one of the plans in dir.
func (r *Restore) LinkBlobs(p *plan.Plan, dir string) error {
	for _, o := range p.Operations {
		if o.Blob != "" {
			if err := r.store.Link(r.to.Find(p.Root+"/"+o.Path).Sum, filepath.Join(dir, string(o.Blob))); err != nil {
				return err
			}
		}
	}
	return nil
}

// MakeAccessible does what no plan can: it makes a root that is gone, and lets the owner into
// the directories that lead to the changes.
func (r *Restore) MakeAccessible() error {
	for _, dir := range r.dirs() {
		var err error
		switch e := r.from.Find(dir); {
		case e == nil && slices.Contains(r.to.Roots(), dir):
			err = os.MkdirAll(dir, 0o700)
		case e.IsDir() && isClosed(e):
			err = r.inRoot(dir, func(root *os.Root, name string) error { return root.Chmod(name, e.Mode|0o700) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// SetModesAndTimes sets what the plans have left: the exact modes and times of directories, and
// the times of files that were not written. It does as much as it may.
func (r *Restore) SetModesAndTimes() {
	setTime := func(path string) {
		if e := r.to.Find(path); e.IsDir() || e.IsFile() {
			_ = r.inRoot(path, func(root *os.Root, name string) error {
				return root.Chtimes(name, time.Time{}, time.Unix(0, e.Modified))
			})
		}
	}
	for _, c := range r.Changes {
		if o, _ := r.operationFor(c); c.After.IsFile() && o.Op != plan.Write {
			setTime(c.Path)
		}
	}
	for _, dir := range slices.Backward(r.dirs()) {
		setTime(dir)
		if was, e := r.from.Find(dir), r.to.Find(dir); e.IsDir() && (!was.IsDir() || was.Mode != e.Mode || isClosed(was)) {
			_ = r.inRoot(dir, func(root *os.Root, name string) error { return root.Chmod(name, e.Mode) })
		}
	}
}

func isClosed(dir *snapshot.Entry) bool { return dir.Mode&0o500 != 0o500 }

// dirs returns the directories that change or lead to a change, outer ones first.
func (r *Restore) dirs() (dirs []string) {
	seen, roots := map[string]bool{}, r.to.Roots()
	for _, c := range r.Changes {
		dir := c.Path
		if !c.Before.IsDir() && !c.After.IsDir() {
			dir = filepath.Dir(dir)
		}
		for ; !seen[dir] && fstree.WithinAny(dir, roots); dir = filepath.Dir(dir) {
			seen[dir], dirs = true, append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	return dirs
}

// inRoot calls do with the root that holds path, so that no link leads it out of there.
func (r *Restore) inRoot(path string, do func(root *os.Root, name string) error) error {
	dir := fstree.Outermost(path, r.to.Roots())
	if path == dir { // which may be closed
		dir = filepath.Dir(dir)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return do(root, "./"+path[len(dir):])
}

// Apply carries out all three steps, and keeps no plan and no backup. Its journals
// lie in dir, where a later call finds one that was cut short.
func (r *Restore) Apply(ctx context.Context, dir string) error {
	if err := r.MakeAccessible(); err != nil {
		return err
	}
	for _, p := range r.Plans() {
		if err := errors.Join(r.applyOne(ctx, p, dir), Recover(dir)); err != nil {
			return err
		}
	}
	r.SetModesAndTimes()
	return nil
}

func (r *Restore) applyOne(ctx context.Context, p *plan.Plan, dir string) error {
	blobs := filepath.Join(dir, "blobs")
	if err := os.MkdirAll(blobs, 0o700); err != nil {
		return err
	}
	if err := r.LinkBlobs(p, blobs); err != nil {
		return err
	}
	root, err := os.OpenRoot(p.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	report := plan.Check(root, p, plan.Policy{Verbatim: true, Blobs: blobs})
	if len(report.Problems) > 0 {
		return errors.New(report.Problems[0].Cause)
	}
	return apply.Apply(ctx, apply.Request{Root: p.Root, Dir: filepath.Join(dir, "work"), Blobs: blobs, Steps: report.Steps, Base: report.Base})
}

// Recover ends an Apply in dir that was cut short, and removes dir.
func Recover(dir string) error {
	if _, err := apply.Recover(filepath.Join(dir, "work")); err != nil {
		return fmt.Errorf("recover from the journal in %s: %w", dir, err)
	}
	return fstree.Remove(dir)
}
