package fork

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"sbx/internal/audit"
	"sbx/internal/backend/remote"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/job"
	"sbx/internal/repo"
	"sbx/internal/statefile"
	"sbx/internal/workspace/checkout"
)

// A Cleanup frees the directories of batches that have ended. It brings back the work
// in them first, keeps whatever it cannot, and never touches a branch or a clone.
type Cleanup struct {
	Batch  audit.BatchID // "" for all
	DryRun bool
	Force  bool       // drop what cannot be committed, once the rest is on a branch
	Job    job.Job    // the settings of the sandboxes that bring work back
	OnStep func(Step) // called after each step
}

// A Step is what a Cleanup did with one directory, or would do.
type Step struct {
	Batch     audit.BatchID
	Fork      int // 0 for the batch's own directory, which has the logs
	Action    Action
	Path      string
	Branch    string   // where recovered work now is
	Protected []string // what that work changes that runs code on the host
	Cause     error    // why it was kept
}

// An Action is the kind of a Step.
type Action string

// The actions.
const (
	Removed   Action = "removed"
	Recovered Action = "recovered" // and then removed
	Kept      Action = "kept"
	InUse     Action = "in-use"
)

// HasLeftovers reports whether a fork of a batch that has ended still has its directory,
// and so may have work that is on no branch.
func HasLeftovers(b audit.Batch, f audit.Fork) bool {
	_, err := os.Lstat(forkDir(b, f))
	return !b.Alive && !errors.Is(err, fs.ErrNotExist)
}

// WhyKept names the work that f has only in its directory, if that is known.
func WhyKept(b audit.Batch, f audit.Fork) string {
	if f.Kept == "" {
		return ""
	}
	return checkout.WhyKept(forkDir(b, f))
}

func forkDir(b audit.Batch, f audit.Fork) string {
	return filepath.Join(b.Dir, strconv.Itoa(f.Number))
}

// Clean carries out c. A directory that has to be kept is a Step, and no error.
func (r Records) Clean(ctx context.Context, c Cleanup) error {
	cl := &cleaner{Records: r, Cleanup: c}
	if c.Batch != "" {
		b, err := r.Batch(c.Batch)
		if err != nil {
			return err
		}
		return cl.cleanBatch(ctx, b.ID)
	}
	// A batch has its row before its directory, so the directories are read first.
	dirs, err := os.ReadDir(batchesDir(r.Paths))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	batches, err := r.Batches()
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		id := audit.BatchID(dir.Name())
		if !slices.ContainsFunc(batches, func(b audit.Batch) bool { return b.ID == id }) {
			c.OnStep(Step{Batch: id, Action: Kept, Path: Dir(r.Paths, id),
				Cause: hint.With(errors.New("the log does not know this batch"), manualAdvice)})
		} else if err := cl.cleanBatch(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// Recover makes a branch of the work of the fork that was the given run, and removes nothing.
// It returns "" if that run is no fork of a batch that has ended, or has changed nothing.
func (r Records) Recover(ctx context.Context, j job.Job, id audit.BatchID, run audit.RunID) (branch string, err error) {
	lock, err := statefile.TryLock(Dir(r.Paths, id), statefile.Exclusive)
	if errors.Is(err, statefile.ErrLocked) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer lock.Unlock()
	b, err := r.Batch(id)
	i := slices.IndexFunc(b.Forks, func(f audit.Fork) bool { return f.Run == run })
	if err != nil || i < 0 || b.Alive {
		return "", err
	}
	step := Step{Path: forkDir(b, b.Forks[i])}
	err = (&cleaner{Records: r, Cleanup: Cleanup{Job: j}}).ensureOnBranch(ctx, b, b.Forks[i], &step)
	return step.Branch, err
}

const manualAdvice = "copy the files that you need and delete the folder; an agent wrote it, so run no git there"

type cleaner struct {
	Records
	Cleanup
}

func (c *cleaner) cleanBatch(ctx context.Context, id audit.BatchID) error {
	step := Step{Batch: id, Action: Removed, Path: Dir(c.Paths, id)}
	// Two cleanups at once would bring the same work back twice.
	lock, err := statefile.TryLock(step.Path, statefile.Exclusive)
	defer lock.Unlock()
	busy := errors.Is(err, statefile.ErrLocked)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil && !busy {
		step.Action = Kept
		step.Cause = hint.With(fmt.Errorf("cannot lock it, so it may be in use: %w", err), "clean again once its file system grants locks")
		c.OnStep(step)
		return nil
	}
	b, err := c.Records.Batch(id)
	if err != nil {
		return err
	}
	if busy || b.Alive {
		step.Action = InUse
		c.OnStep(step)
		return nil
	}

	allRemoved := true
	for _, f := range b.Forks {
		if err := ctx.Err(); err != nil {
			return err
		}
		if HasLeftovers(b, f) {
			forkStep := c.cleanFork(ctx, b, f)
			allRemoved = allRemoved && forkStep.Action == Removed
			c.OnStep(forkStep)
		}
	}
	if !allRemoved {
		return nil // the logs explain work that nobody has seen yet, so they stay this time
	}
	if step.Cause = checkAllKnown(b); step.Cause == nil && !c.DryRun {
		step.Cause = fstree.Remove(b.Dir)
	}
	if step.Cause != nil {
		step.Action = Kept
	}
	c.OnStep(step)
	return nil
}

// checkAllKnown fails if b has the directory of a fork that is not on record, as
// after the log was lost in mid-batch.
func checkAllKnown(b audit.Batch) error {
	entries, err := os.ReadDir(b.Dir)
	for _, entry := range entries {
		number, notFork := strconv.Atoi(entry.Name())
		if _, unknown := Numbered(b, number); notFork == nil && unknown != nil {
			return hint.With(fmt.Errorf("the log does not know its fork %d", number), manualAdvice)
		}
	}
	return err
}

func (c *cleaner) cleanFork(ctx context.Context, b audit.Batch, f audit.Fork) Step {
	step := Step{Batch: b.ID, Fork: f.Number, Action: Removed, Path: forkDir(b, f)}
	err := c.ensureOnBranch(ctx, b, f, &step)
	if err == nil && !c.DryRun {
		err = checkout.Remove(step.Path)
	}
	if err != nil {
		if hint.Of(err) == "" {
			err = hint.With(err, "mend that and clean again, or "+manualAdvice)
		}
		step.Action, step.Cause = Kept, err
	}
	return step
}

// ensureOnBranch fails unless all of f's work is on a branch by the time it returns.
func (c *cleaner) ensureOnBranch(ctx context.Context, b audit.Batch, f audit.Fork, step *Step) error {
	if err := remote.CheckDelivered(c.Paths, func(r *remote.Record) bool { return r.Writes(step.Path) }); err != nil {
		return err
	}
	source, err := repo.Open(ctx, c.Paths, b.Repo, c.Environ)
	if err != nil {
		return hint.With(err, "put the repository back and clean again, or "+manualAdvice)
	}
	received := false
	if f.Tip != "" {
		if received, err = source.Has(ctx, f.Branch, repo.Commit(f.Tip)); err != nil {
			return err
		}
	}
	if !received {
		if c.DryRun {
			step.Action = Recovered
			return nil
		}
		if err := c.recoverWork(ctx, source, b, &f, step); err != nil {
			return err
		}
	}
	if f.Kept != "" && !c.Force {
		cause := "some of its files could not be committed"
		if why := WhyKept(b, f); why != "" {
			cause = "some of its work (" + why + ") could not be committed"
		}
		if f.Tip != "" {
			cause += "; the rest is on the branch " + f.Branch
		}
		return hint.With(errors.New(cause), "--force drops them; or "+manualAdvice)
	}
	return nil
}

// recoverWork makes a branch of f's work, unless it changed nothing, and records that.
func (c *cleaner) recoverWork(ctx context.Context, source *repo.Repo, b audit.Batch, f *audit.Fork, step *Step) error {
	start, err := source.Start(ctx, b.BaseBranch)
	if err != nil {
		return err
	}
	start.Commit = repo.Commit(b.Base) // the branch may have moved
	leftover := &checkout.Checkout{Repo: source, Start: start, Branch: f.Branch, Dir: step.Path, RunScript: c.Job.RunScript, Notice: c.Job.Notice}
	work, err := leftover.Pack(ctx)
	if err != nil {
		return err
	}
	if f.Kept = work.Kept; work.Pack != "" {
		got, err := source.Receive(ctx, start, work.Pack, work.Tip, step.Path, f.Branch)
		if err != nil {
			return err
		}
		setBranch(f, got)
		step.Action, step.Branch, step.Protected = Recovered, got.Branch, got.Protected
	}
	return c.DB.SaveFork(b.ID, *f)
}
