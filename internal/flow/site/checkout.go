package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/plan"
	"sbx/internal/repo"
	"sbx/internal/sandbox"
	"sbx/internal/text/units"
	gitcheckout "sbx/internal/workspace/checkout"
	"sbx/launcher"
)

const (
	packFile = "work.pack"

	// historyNote ends a diff, where `git apply` passes over it.
	historyNote = "\nThis is the sum of %d commits. The branch will also hold what one added and a later one removed: read `git log -p` before you push it.\n"

	// keptNote ends it likewise.
	keptNote = "\nSome work will not be delivered (%s). It stays in %s.\n"
)

// A checkout is the subject of a flow over a repository.
type checkout struct {
	task gitcheckout.Checkout
}

// A manifest describes the snapshot of a checkout.
type manifest struct {
	repo.Received
	Kept string `json:"Kept"` // the checkout, if it holds more than the snapshot
}

// filteredFile is missing if an earlier release took the snapshot, and so passed over
// filters, LFS data and ignored files. In the snapshot, it would void approvals.
func (c *checkout) filteredFile() string { return filepath.Join(filepath.Dir(c.task.Dir), "filtered") }

func openCheckout(ctx context.Context, o Options) (*checkout, error) {
	branch := cmp.Or(o.Branch, "sbx-flow")
	if err := repo.CheckBranchName(branch); err != nil {
		return nil, err
	}
	r, err := repo.Open(ctx, o.Job.Paths, o.Target, o.Job.Environ)
	if err == nil {
		err = r.CheckWritable()
	}
	if err != nil {
		return nil, err
	}
	c := &checkout{gitcheckout.Checkout{
		Repo: r, Branch: branch, Dir: filepath.Join(o.Dir, "repo"), RunScript: o.Job.RunScript, Notice: o.Job.Notice, FixedDate: true,
	}}
	file := filepath.Join(o.Dir, "start.json")
	if c.task.Start, err = load[repo.Start](file); !errors.Is(err, fs.ErrNotExist) {
		return c, err
	}
	if c.task.Start, err = r.Start(ctx, o.Branch); err != nil {
		return nil, err
	}
	if c.task.Start.Existed {
		o.Job.Notice("the branch " + branch + " exists and stays as it is: the flow starts from it, and its work goes to a new one")
	}
	for _, text := range c.task.Start.Notices {
		o.Job.Notice(text)
	}
	if paths, err := r.Uncommitted(ctx); err != nil {
		o.Job.Warn(fmt.Errorf("cannot look for uncommitted changes: %w", err))
	} else if len(paths) > 0 {
		o.Job.Notice("the flow will not see the uncommitted changes to " + units.Count(len(paths), "file"))
	}
	return c, save(file, c.task.Start)
}

func (c *checkout) origin(home string) *sandbox.Origin {
	origin := c.task.Origin()
	origin.Home = home
	return origin
}

func (c *checkout) folders() []string {
	r := c.task.Repo
	folders := append([]string{r.Dir, r.GitDir}, c.task.Start.Objects...)
	if dir := r.LFSObjects(); dir != "" {
		folders = append(folders, dir)
	}
	if filepath.Base(r.GitDir) == ".git" {
		folders = append(folders, filepath.Dir(r.GitDir)) // the main work tree, if Dir is a linked one
	}
	return folders
}

func (c *checkout) layout(ctx context.Context, at string, kind launcher.MountKind) (sandbox.Layout, error) {
	c.task.ReadOnly = kind == launcher.ReadOnly
	return c.task.Prepare(ctx, plan.Project{Root: at})
}

func (c *checkout) snapshot(ctx context.Context, dir string) error {
	work, err := c.task.Pack(ctx)
	if err != nil {
		return err
	}
	pack := filepath.Join(dir, packFile)
	if work.Pack != "" {
		if err := os.Rename(work.Pack, pack); err != nil {
			return err
		}
		if err := os.Rename(repo.LFSDir(work.Pack), repo.LFSDir(pack)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	var got repo.Received
	err = write(filepath.Join(dir, DiffFile), func(diff *os.File) (err error) {
		got, err = c.task.Repo.Preview(ctx, c.task.Start, pack, work.Tip, dir, diff)
		if err == nil && got.Files > 0 && got.Commits > 1 {
			_, err = fmt.Fprintf(diff, historyNote, got.Commits)
		}
		if got.Files == 0 && got.Commits > 0 { // see deliver
			work.Kept = c.task.Tree()
		}
		// The delivery names them. Here, a test's report would void an approval.
		if got.Files > 0 && work.OnlyIgnored {
			work.Kept = ""
		}
		if err == nil && work.Kept != "" {
			_, err = fmt.Fprintf(diff, keptNote, cmp.Or(gitcheckout.WhyKept(c.task.Dir), "a stash or a side branch"), work.Kept)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot read the work: %w", err)
	}
	if err := os.WriteFile(c.filteredFile(), nil, 0o600); err != nil {
		return err
	}
	return save(filepath.Join(dir, manifestFile), manifest{got, work.Kept})
}

func (c *checkout) deliver(ctx context.Context, dir string) (Delivery, error) {
	r, start := c.task.Repo, c.task.Start
	got, err := load[manifest](filepath.Join(dir, manifestFile))
	pack := filepath.Join(dir, packFile)
	if _, earlier := os.Lstat(c.filteredFile()); err == nil && earlier != nil {
		pack, err = c.collectAgain(ctx, got.Tip)
	}
	if err != nil {
		return Delivery{}, err
	}
	d := Delivery{Kept: got.Kept, WhyKept: gitcheckout.WhyKept(c.task.Dir)}
	if d.WhyKept != "" {
		d.Kept = c.task.Tree()
	}
	if got.Files == 0 { // commits with an empty diff are none that anyone has seen
		return d, nil
	}
	d.Patch, d.Protected = filepath.Join(dir, DiffFile), got.Protected
	if d.Branch, err = r.Made(ctx, c.task.Branch, got.Tip); err != nil {
		return Delivery{}, err
	}
	if d.Branch == "" {
		made, err := r.Receive(ctx, start, pack, got.Tip, c.task.Dir, c.task.Branch)
		if err != nil {
			return Delivery{}, err
		}
		d.Branch = made.Branch
	}
	return d, nil
}

// collectAgain returns a new pack of tip, unless the work now makes another commit.
func (c *checkout) collectAgain(ctx context.Context, tip repo.Commit) (pack string, err error) {
	work, err := c.task.Pack(ctx)
	if err == nil && work.Tip != tip {
		err = ErrOutdated
	}
	return work.Pack, err
}
