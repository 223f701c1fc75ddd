package undo

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/snapshot"
	"sbx/internal/snapshot/history"
	"sbx/internal/snapshot/restore"
	"sbx/internal/snapshot/summary"
	"sbx/internal/workspace/inplace"
)

// An Undo is what taking back a run would do to the files as they are now.
type Undo struct {
	Summary summary.Summary // of what is taken back

	Conflicts []Exception // later work, which stays
	Doubts    []Exception // what may not be the run's work, and stays
	Forced    []Exception // either of those, which goes and is kept
	Lost      []Exception // what cannot be taken back

	run       *Run
	now       history.Snapshot
	selection Selection
	force     bool
	restore   *restore.Restore
}

// An Exception is a path that is not simply taken back, and why.
type Exception struct{ Path, Why string }

// A verdict is what becomes of one of the run's changes.
type verdict struct {
	path             string
	original, result *snapshot.Entry // before and after the run
	action           action
	why              string

	// direct says that the path is made as it was before the run, whether or not the run changed it.
	direct bool
}

type action int

const (
	take     action = iota
	ignore          // there is nothing to take back, or nothing worth a word
	notOurs         // it was made after the run was killed
	conflict        // the path has changed since
	doubt           // somebody else may have made the change
	lost            // it cannot be taken back
)

// Prepare works out the undo of the selection, and changes nothing in the project.
// With force it goes over later work.
func (r *Run) Prepare(ctx context.Context, in Selection, force bool) (*Undo, error) {
	if r.Live {
		return nil, hint.With(fmt.Errorf("run %s is still going on", r.Run), "wait for it or stop it, and undo it then")
	}
	now, err := inplace.Current(ctx, r.Store, r.Record, r.After)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	u := &Undo{run: r, now: history.Snapshot{Store: r.Store, Tree: now}, selection: in, force: force}
	verdicts := u.keepRepositoriesWhole(u.keepDatabasesWhole(u.judgeAll()))
	moveCachesBack(verdicts)

	taken, direct := map[string]bool{}, map[string]bool{}
	for _, v := range verdicts {
		forced := force && (v.action == conflict || v.action == doubt)
		if v.direct {
			direct[v.path] = v.action == take || forced
		} else {
			taken[v.path] = v.action == take || forced
		}
		switch e := (Exception{v.path, v.why}); {
		case forced:
			u.Forced = append(u.Forced, e)
		case v.action == conflict:
			u.Conflicts = append(u.Conflicts, e)
		case v.action == doubt:
			u.Doubts = append(u.Doubts, e)
		case v.action == lost:
			u.Lost = append(u.Lost, e)
		}
	}
	target := now.Patch(r.After, r.Before, func(c snapshot.Change, _ *snapshot.Entry) bool { return taken[c.Path] })
	if len(direct) > 0 {
		target = target.Patch(now, r.Before, func(c snapshot.Change, _ *snapshot.Entry) bool { return direct[c.Path] })
	}
	u.restore = restore.New(r.Store, now, target)
	u.Summary = summary.Of(ctx, r.Store, target, now, func(string) bool { return true })
	u.Conflicts, u.Doubts = u.byRepository(u.Conflicts), u.byRepository(u.Doubts)
	return u, nil
}

// judgeAll returns a verdict for each selected change, in the units that a patch makes.
func (u *Undo) judgeAll() (verdicts []*verdict) {
	// The patch runs backwards, from after the run to before it. This one only visits.
	u.now.Patch(u.run.After, u.run.Before, func(c snapshot.Change, current *snapshot.Entry) bool {
		v := &verdict{path: c.Path, original: c.After, result: c.Before}
		bringsDirBack := v.original.IsDir() && (current != nil && !current.IsDir() || v.result != nil && !v.result.IsDir())
		if u.selection.covers(c.Path) || bringsDirBack && u.selection.leadsTo(c.Path) {
			v.action, v.why = u.judge(v, current)
			verdicts = append(verdicts, v)
		}
		return false
	})
	return verdicts
}

func (u *Undo) judge(v *verdict, current *snapshot.Entry) (action, string) {
	original, result := v.original, v.result
	dirOrNil := func(e *snapshot.Entry) bool { return e == nil || e.IsDir() }
	same := func(a, b *snapshot.Entry) bool { return snapshot.Same(a, b) || u.now.SameIndex(v.path, a, b) }
	switch {
	case dirOrNil(original) && dirOrNil(result) && dirOrNil(current):
		return u.judgeDir(v, current)
	case result.IsDir() && current != nil && current.Mode.IsDir() && current.Skipped != 0:
		if original.IsDir() {
			return lost, "it has since been marked as a cache; remove the marker, and undo again"
		}
		return conflict, "it has become a cache since the run"
	case same(original, result): // it was touched, or git refreshed it
		if snapshot.Same(current, result) && current.Modified == result.Modified && !u.run.cameLater(result) {
			return take, ""
		}
		return ignore, ""
	case snapshot.Same(current, original):
		return ignore, ""
	case original != nil && !original.IsSaved():
		return lost, whyNotSaved(original)
	case result != nil && result.Skipped == snapshot.TooDeep:
		return lost, "it lies too deep for a plan, so remove it yourself"
	case original == nil && u.run.cameLater(result):
		return notOurs, ""
	case !same(current, result) && same(current, original):
		return ignore, ""
	case !same(current, result):
		return conflict, sinceRun(result, current)
	}
	// A directory that is taken as a whole may have later work anywhere in it.
	action, why := u.attribute(v.path, result)
	for path, e := range result.Below(v.path) {
		if action == take {
			action, why = u.attribute(path, e)
		}
	}
	return action, why
}

// judgeDir is for a directory that was made, deleted or given a mode. Its entries
// have verdicts of their own, and it stays while they do.
func (u *Undo) judgeDir(v *verdict, current *snapshot.Entry) (action, string) {
	switch {
	case v.original == nil && len(v.result.Children) == 0:
		if action, _ := u.attribute(v.path, v.result); action != take {
			return ignore, ""
		}
	case v.original == nil || v.result == nil:
	case current == nil || current.Mode == v.original.Mode:
		return ignore, ""
	case current.Mode != v.result.Mode && current.Mode != v.result.Mode|0o700: // an undo that failed may have opened it
		return conflict, "its mode has changed since the run"
	default:
		return u.attribute(v.path, v.result)
	}
	return take, ""
}

// attribute doubts an entry that was written when the run was not alone. A deletion
// has no time, and taking one back loses nothing.
func (u *Undo) attribute(path string, result *snapshot.Entry) (action, string) {
	if result == nil {
		return take, ""
	}
	arrived := u.arrival(path, result)
	switch {
	case u.run.Killed && arrived > u.run.Ended.UnixNano():
		return doubt, "it was changed after sbx was killed"
	case result.Mode.IsDir() && result.Skipped != 0 && u.changedInside(path):
		return doubt, "something in it has changed since the run"
	}
	for _, other := range u.run.others {
		if other.Began.UnixNano() <= arrived && arrived <= other.Ended.UnixNano() {
			return doubt, fmt.Sprintf("run %s was going on too, and may have changed it", other.Run)
		}
	}
	return take, ""
}

// arrival returns when e came to be as it is at path, at the latest. If e is older
// than the run, it came along with a directory that was moved.
func (u *Undo) arrival(path string, e *snapshot.Entry) int64 {
	latest := e.Changed
	for dir := filepath.Dir(path); e.Changed < u.run.Began.UnixNano(); dir = filepath.Dir(dir) {
		was, is := u.run.Before.Find(dir), u.run.After.Find(dir)
		if is == nil || was != nil && was.Inode == is.Inode {
			break
		}
		latest = max(latest, is.Changed)
	}
	return latest
}

func sinceRun(result, current *snapshot.Entry) string {
	switch {
	case current == nil:
		return "it was deleted after the run"
	case result == nil:
		return "it was made again after the run"
	}
	return "it has changed since the run"
}

func whyNotSaved(e *snapshot.Entry) string {
	switch e.Skipped {
	case snapshot.Rebuildable:
		return "it is gone, and was not saved because it can be rebuilt"
	case snapshot.Special:
		return "it is gone, and was not saved because it is a pipe, socket or device"
	}
	return "it is gone, and was not saved"
}

// changedInside looks through a directory that no snapshot has read.
func (u *Undo) changedInside(dir string) bool {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if info, statErr := fstree.Lstat(path); err != nil || statErr != nil || info.Changed > u.run.Ended.UnixNano() {
			return fs.ErrExist
		}
		return nil
	}) != nil
}

// IsEmpty reports whether there is nothing to do, not even a time to set.
func (u *Undo) IsEmpty() bool {
	return !slices.ContainsFunc(u.restore.Changes, func(c snapshot.Change) bool { return !c.TimeOnly() || !c.After.IsDir() })
}
