package undo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"sbx/internal/audit"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/plan/store"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
)

// A Result is an undo that has been applied.
type Result struct {
	Plans []store.Record // whose rollback takes it back
	Kept  string         // the directory with the work that force went over, if any
}

// Renew works the undo out again, after a wait in which the user may have done
// something. It fails unless that gives the same.
func (u *Undo) Renew(ctx context.Context) (*Undo, error) {
	again, err := u.run.Prepare(ctx, u.selection, u.force)
	if err != nil {
		return nil, err
	}
	if u.Digest() != again.Digest() {
		return nil, hint.With(errors.New("nothing was undone, since the project has just changed"), "run `sbx undo` again")
	}
	return again, nil
}

// Digest identifies the paths that u takes back, and those with later work.
func (u *Undo) Digest() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", u.affected(), u.Forced, u.Conflicts)))
}

func (u *Undo) affected() (paths []string) {
	for _, c := range u.Summary.Changes {
		paths = append(paths, c.Path)
	}
	for _, r := range u.Summary.Repositories {
		paths = append(paths, r.Dir)
	}
	return paths
}

// Apply carries out the undo, wholly or not at all.
func (u *Undo) Apply(ctx context.Context, plans *store.Store, progress func(done, total int)) (result Result, err error) {
	if damaged, err := u.restore.Verify(ctx); len(damaged) > 0 {
		for i, path := range damaged {
			damaged[i] = u.run.Name(path)
		}
		return result, hint.With(fmt.Errorf("nothing was undone, since %s cannot be restored (%s): %w",
			units.Count(len(damaged), "file"), table.FirstFew(damaged, 5, ", "), err), "name the other paths to take those back")
	} else if err != nil {
		return result, err
	}
	if result.Kept, err = u.keepForced(ctx, plans); err != nil {
		return result, fmt.Errorf("nothing was undone, since the later work cannot be kept: %w", err)
	}
	if err := u.restore.MakeAccessible(); err != nil {
		return result, err
	}
	result.Plans, err = u.submit(plans)
	if err == nil {
		err = u.checkUnchanged()
	}
	for i := 0; i < len(result.Plans) && err == nil; i++ {
		err = plans.ApproveAndApply(ctx, result.Plans[i], "", progress)
	}
	if err != nil {
		return Result{}, errors.Join(err, abandon(context.WithoutCancel(ctx), plans, result.Plans))
	}
	u.restore.SetModesAndTimes()
	return result, nil
}

// Name returns a path as a user in the project would write it.
func (r *Run) Name(path string) string {
	if name, err := filepath.Rel(r.Project, path); err == nil {
		return name
	}
	return path
}

func (u *Undo) submit(plans *store.Store) (records []store.Record, err error) {
	origin := store.Origin{Kind: store.Undo, Root: u.run.Project, Run: audit.RunID(u.run.Run)}
	earlier, err := plans.List()
	if err != nil {
		return nil, err
	}
	for _, r := range earlier {
		if r.Origin.Kind == origin.Kind && r.Origin.Run == origin.Run && r.State.Open() {
			_ = plans.Reject(r.ID, "a later undo took its place") // or its sbx has just begun it
		}
	}
	for _, p := range u.restore.Plans() {
		p.Description = "undo of run " + u.run.Run
		r, err := plans.SubmitVerbatim(p, origin, func(blobs string) error { return u.restore.LinkBlobs(p, blobs) })
		if err != nil {
			return records, hint.With(err, cmp.Or(hint.Of(err), "name some of the paths, and undo the run in parts"))
		}
		records = append(records, r)
	}
	return records, nil
}

// checkUnchanged covers the time until the plans were submitted, which then notice
// an edit by themselves.
func (u *Undo) checkUnchanged() error {
	for _, c := range u.restore.Changes {
		if e := c.Before; e.IsFile() || e.IsLink() {
			if info, err := fstree.Lstat(c.Path); err != nil || info.Size != e.Size || info.Modified != e.Modified || info.ID.Inode != e.Inode {
				return hint.With(fmt.Errorf("nothing was undone, since %s has just changed", u.run.Name(c.Path)), "run `sbx undo` again")
			}
		}
	}
	return nil
}

// abandon leaves no plan applied, and none for a worker to apply later.
func abandon(ctx context.Context, plans *store.Store, records []store.Record) (errs error) {
	for _, record := range slices.Backward(records) {
		r, err := plans.Get(record.ID)
		if r.State == store.Applied {
			_, err = plans.Rollback(ctx, r.ID, false, nil)
		} else if r.State.Open() {
			err = plans.Reject(r.ID, "the undo did not finish")
		}
		errs = errors.Join(errs, err)
	}
	return errs
}
