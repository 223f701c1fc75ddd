package inplace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"sbx/internal/audit"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/plan/store"
	"sbx/internal/protect"
	"sbx/internal/sandbox"
	"sbx/internal/snapshot"
	"sbx/internal/snapshot/history"
	"sbx/internal/snapshot/restore"
)

var errUnsafe = errors.New("an unreviewed change to a protected path may be in the project")

// A hold takes the unreviewed changes to protected paths out of the project, brings
// the others back from the private copies, and makes a plan of the former.
type hold struct {
	*Project
	base, left *snapshot.Tree // before and after the command
	plans      *store.Store

	changes []snapshot.Change // those that are protected, or in a copy
	held    map[string]snapshot.Change
}

// newHold finds the changes, of which most runs have none.
func (p *Project) newHold(left *snapshot.Tree) (*hold, error) {
	h := &hold{Project: p, base: p.before, left: left, held: map[string]snapshot.Change{}}
	if !p.run.Baseline.IsZero() {
		baseline, err := p.store.Load(p.run.Baseline)
		if err != nil {
			return nil, err
		}
		// What the other run had written by then is nothing to go back to, or to compare with.
		rules := h.rules()
		h.base = h.base.Patch(h.base, baseline, func(c snapshot.Change, _ *snapshot.Entry) bool {
			now := left.Find(c.Path)
			written := (now == nil) != (c.Before == nil) || now != nil && now.Changed != c.Before.Changed
			return written && !h.inCopy(c.Path) && rules.topOf(c.Path) != ""
		})
	}
	h.findChanges()
	return h, nil
}

func (h *hold) rules() protection { return h.protection([]*snapshot.Tree{h.base, h.left}) }

func (h *hold) findChanges() {
	rules := h.rules()
	h.changes = slices.DeleteFunc(snapshot.Diff(h.base, h.left), func(c snapshot.Change) bool {
		return c.TimeOnly() || !h.inCopy(c.Path) && (rules.topOf(c.Path) == "" || h.cameLater(c))
	})
}

// cameLater reports whether c was clearly written after sbx was killed, and so by the user.
func (h *hold) cameLater(c snapshot.Change) bool {
	later := h.run.Margin > 0 && c.After != nil && c.After.Modified > h.run.Ended.Add(h.run.Margin).UnixNano() && c.After.Modified <= c.After.Changed
	if later && !c.After.IsDir() {
		h.host.noticef("the protected %s was written after run %s was killed, and is taken for yours", h.name(c.Path), h.run.Run)
	}
	return later
}

// apply returns the tree that the run is left with. After an error, nothing that
// is unreviewed is where the host would obey it, unless the error is errUnsafe.
func (h *hold) apply(ctx context.Context, outcome *Outcome) (after *snapshot.Tree, err error) {
	h.plans, err = store.Open(h.host.Paths, h.host.Config, sandbox.DescribeProject)
	if err == nil {
		defer h.closePlans()
	}
	h.findHeld(ctx)
	var now *snapshot.Tree
	if err == nil {
		err = h.record()
	}
	if err == nil {
		after, now, err = h.updateHost(ctx)
	}
	if err != nil {
		err = hint.With(fmt.Errorf("cannot hold the changes to protected paths: %w", err),
			"mend that; `sbx diff` or the next run then puts the old files back, and makes the plan")
		return nil, errors.Join(h.setAside(outcome), err)
	}
	for _, path := range slices.Sorted(maps.Keys(h.held)) {
		outcome.Held = append(outcome.Held, protect.Change{Path: path, Kind: kindOf(h.held[path])})
	}
	outcome.Plans, err = h.submit(now)
	return after, err
}

func (h *hold) closePlans() {
	for _, text := range h.plans.Notices() {
		h.host.Notice(text)
	}
	_ = h.plans.Close() // only the log is open, whose errors are among the notices
}

func kindOf(c snapshot.Change) protect.Kind {
	switch {
	case c.Before == nil:
		return protect.Created
	case c.After == nil:
		return protect.Removed
	}
	return protect.Changed
}

// findHeld fills in held.
func (h *hold) findHeld(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	j := &judge{
		protection: h.rules(), before: history.Snapshot{Store: h.store, Tree: h.before}, after: history.Snapshot{Store: h.store, Tree: h.left},
		reviews: h.reviews(), repositories: map[string]*pastRepository{},
	}
	defer j.close()
	j.changes = slices.DeleteFunc(slices.Clone(h.changes), func(c snapshot.Change) bool { return j.topOf(c.Path) == "" || isNewCache(c) })
	for _, c := range j.changes {
		if !j.accepts(ctx, c) {
			h.held[c.Path] = c
		}
	}
}

// isNewCache reports whether c made a cache. In a protected path, only a private
// copy can have one, and it is dropped with that.
func isNewCache(c snapshot.Change) bool {
	return c.Before == nil && c.After.Skipped == snapshot.Rebuildable
}

// reviews returns what has become of the project's held plans.
func (h *hold) reviews() reviews {
	all := reviews{accepted: map[write]bool{}, refused: map[plan.Blob]bool{}, unknown: true}
	if h.plans == nil {
		return all
	}
	records, errs := h.plans.List()
	for _, r := range records {
		if r.Origin.Kind != store.Held || r.Origin.Root != h.run.Project {
			continue
		}
		operations, err := h.plans.Operations(r)
		errs = errors.Join(errs, err)
		for _, o := range operations {
			if r.State == store.Applied {
				all.accepted[write{r.Root + "/" + o.Path, o.Blob}] = true
			} else {
				all.refused[o.Blob] = true
			}
		}
	}
	all.unknown = errs != nil
	return all
}

// record stores what the command left, before any of it is taken out of the project.
func (h *hold) record() error {
	for _, c := range h.changes {
		if _, held := h.held[c.Path]; (held || h.inCopy(c.Path)) && c.After.IsFile() && !c.After.IsSaved() {
			return fmt.Errorf("%s was not saved", h.name(c.Path))
		}
	}
	if err := h.store.Commit(h.left); err != nil {
		return err
	}
	h.run.Unheld = h.left.Sum()
	return h.run.Save()
}

// heldChanges returns a Choice of the held changes, and of the directories that lead to them.
func (h *hold) heldChanges() snapshot.Choice {
	paths, rules := map[string]bool{}, h.rules()
	for path := range h.held {
		for ; !paths[path] && path != "/"; path = filepath.Dir(path) {
			paths[path] = true
		}
	}
	return func(c snapshot.Change, _ *snapshot.Entry) bool {
		_, held := h.held[c.Path]
		bothDirs := c.Before.IsDir() && c.After.IsDir()
		replaced := c.Before != nil && c.After != nil && !bothDirs
		return held || paths[c.Path] && (replaced || !bothDirs && rules.topOf(c.Path) != "")
	}
}

// updateHost returns the tree that the run is left with, and the real one, which
// may have the user's changes too.
func (h *hold) updateHost(ctx context.Context) (after, now *snapshot.Tree, err error) {
	current, err := h.scan(ctx, h.left, nil)
	if err != nil {
		return nil, nil, err
	}
	// What the user has changed meanwhile stays, and the command's version is held.
	for _, c := range h.changes {
		found := current.Find(c.Path)
		if h.inCopy(c.Path) && !c.Before.IsDir() && !c.After.IsDir() && !snapshot.Same(found, c.Before) && !snapshot.Same(found, c.After) {
			h.held[c.Path] = c
		}
	}
	isHeld := h.heldChanges()
	// The run keeps all but the held changes, and the caches in the copies.
	after = h.left.Patch(h.left, h.base, func(c snapshot.Change, e *snapshot.Entry) bool {
		return isHeld(c, e) || h.inCopy(c.Path) && c.Before != nil && !c.Before.IsSaved()
	})
	untouched := func(c snapshot.Change, e *snapshot.Entry) bool {
		return e.IsDir() && (c.Before == nil || c.Before.IsDir()) && (c.After == nil || c.After.IsDir()) || snapshot.Same(e, c.Before)
	}
	// What was written in place is taken back, and what a copy has is brought in.
	now = current.
		Patch(h.left, after, func(c snapshot.Change, e *snapshot.Entry) bool {
			return !h.inCopy(c.Path) && (untouched(c, e) || e == nil) // an earlier try may have set it aside
		}).
		Patch(h.base, after, func(c snapshot.Change, e *snapshot.Entry) bool { return h.inCopy(c.Path) && untouched(c, e) })
	return after, now, restore.New(h.store, current, now).Apply(ctx, h.journalDir())
}

// submit makes the plans that lead from now to the held changes.
func (h *hold) submit(now *snapshot.Tree) (records []store.Record, err error) {
	r := restore.New(h.store, now, now.Patch(h.base, h.left, h.heldChanges()))
	for i, p := range r.Plans() {
		p.Description = fmt.Sprintf("changes to protected paths by run %s", h.run.Run)
		origin := store.Origin{Kind: store.Held, Root: h.run.Project, Run: audit.RunID(h.run.Run), Key: fmt.Sprint("held ", filepath.Base(h.run.Dir), " ", i)}
		record, err := h.plans.SubmitVerbatim(p, origin, func(blobs string) error { return r.LinkBlobs(p, blobs) })
		if err != nil {
			return records, fmt.Errorf("cannot make a plan of the changes to protected paths: %w", err)
		}
		records = append(records, record)
	}
	return records, nil
}

// setAside renames what could not be held, which needs no room.
func (h *hold) setAside(outcome *Outcome) error {
	var paths []protect.Path
	for _, path := range slices.Sorted(maps.Keys(h.held)) {
		if root := fstree.Outermost(path, h.left.Roots()); h.held[path].After != nil && !h.inCopy(path) {
			paths = append(paths, protect.Path{Root: root, Name: path[len(root)+1:], Policy: protect.Evict})
		}
	}
	var err error
	if outcome.SetAside, err = protect.Sweep(paths); err != nil {
		return fmt.Errorf("%w: %w", errUnsafe, err)
	}
	return nil
}
