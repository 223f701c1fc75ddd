package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/job"
	"sbx/internal/repo"
	"sbx/internal/sandbox"
	"sbx/internal/text/units"
	"sbx/internal/workspace"
	"sbx/internal/workspace/checkout"
)

const packFile = "work.pack"

// These notes end a diff, where `git apply` ignores them.
const (
	historyNote = "\nThis is the sum of %d commits. The branch will also hold what one added and a later one removed: read `git log -p` before you push it.\n"
	keptNote    = "\nSome work will not be delivered (%s). It stays in %s.\n"
)

// A repoTarget is a repository. Its stages share one checkout, whose work is
// delivered as a branch.
type repoTarget struct {
	checkout checkout.Checkout

	// filteredMark is missing if an earlier release took the snapshot, and so
	// ignored filters, LFS data and ignored files. It is not in the snapshot,
	// where it would void that release's approvals.
	filteredMark string
}

// A repoManifest describes the snapshot of a checkout. Its JSON is a stored format.
type repoManifest struct {
	repo.Received
	Kept string `json:"Kept"` // the checkout, if it holds more than the snapshot
}

func openRepo(ctx context.Context, o Options) (*repoTarget, error) {
	branch := cmp.Or(o.Branch, "sbx-flow")
	if err := repo.CheckBranchName(branch); err != nil {
		return nil, err
	}
	r, err := repo.Open(ctx, o.Template.Paths, o.Target, o.Template.Environ)
	if err != nil {
		return nil, err
	}
	if err := r.CheckWritable(); err != nil {
		return nil, err
	}
	startFile := filepath.Join(o.Dir, "start.json")
	start, err := readJSON[repo.Start](startFile)
	if errors.Is(err, fs.ErrNotExist) {
		if start, err = chooseStart(ctx, o.Template, r, o.Branch); err == nil {
			err = writeJSON(startFile, start)
		}
	}
	if err != nil {
		return nil, err
	}
	return &repoTarget{
		checkout: checkout.Checkout{
			Repo: r, Start: start, Branch: branch, Dir: filepath.Join(o.Dir, "repo"),
			RunScript: o.Template.RunScript, Notice: o.Template.Notice,
			NoCollect: true, FixedDate: true,
		},
		filteredMark: filepath.Join(o.Dir, "filtered"),
	}, nil
}

// chooseStart finds the commit from which a new flow starts, and tells the user
// what they may not expect about it.
func chooseStart(ctx context.Context, template job.Job, r *repo.Repo, branch string) (repo.Start, error) {
	start, err := r.Start(ctx, branch)
	if err != nil {
		return start, err
	}
	if start.Existed {
		template.Notice("the branch " + branch + " exists and stays as it is: the flow starts from it, and its work goes to a new one")
	}
	for _, text := range start.Notices {
		template.Notice(text)
	}
	if paths, err := r.Uncommitted(ctx); err != nil {
		template.Warn(fmt.Errorf("cannot look for uncommitted changes: %w", err))
	} else if len(paths) > 0 {
		template.Notice("the flow will not see the uncommitted changes to " + units.Count(len(paths), "file"))
	}
	return start, nil
}

func (t *repoTarget) origin(home string) *sandbox.Origin {
	origin := t.checkout.Origin()
	origin.Home = home
	return origin
}

func (t *repoTarget) dirs() []string {
	r := t.checkout.Repo
	dirs := append([]string{r.Dir, r.GitDir}, t.checkout.Start.Objects...)
	if dir := r.LFSObjects(); dir != "" {
		dirs = append(dirs, dir)
	}
	if filepath.Base(r.GitDir) == ".git" {
		dirs = append(dirs, filepath.Dir(r.GitDir)) // the main work tree, if Dir is a linked one
	}
	return dirs
}

func (t *repoTarget) workspace(writable bool) workspace.Workspace {
	c := t.checkout
	c.ReadOnly = !writable
	return &c
}

func (t *repoTarget) snapshot(ctx context.Context, dir string) error {
	work, err := t.checkout.Pack(ctx)
	if err != nil {
		return err
	}
	if work.Pack != "" {
		if err := movePack(work.Pack, filepath.Join(dir, packFile)); err != nil {
			return err
		}
	}
	var manifest repoManifest
	err = writeDiff(dir, func(diff io.Writer) (err error) {
		manifest, err = t.describe(ctx, work, dir, diff)
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot read the work: %w", err)
	}
	if err := os.WriteFile(t.filteredMark, nil, 0o600); err != nil {
		return err
	}
	return writeJSON(filepath.Join(dir, manifestFile), manifest)
}

// movePack moves a pack, and its LFS data if it has any.
func movePack(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	if err := os.Rename(repo.LFSDir(from), repo.LFSDir(to)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// describe writes the diff of work, whose pack is in dir, with notes on what the
// diff does not show.
func (t *repoTarget) describe(ctx context.Context, work checkout.Work, dir string, diff io.Writer) (m repoManifest, err error) {
	c := &t.checkout
	if m.Received, err = c.Repo.Preview(ctx, c.Start, filepath.Join(dir, packFile), work.Tip, dir, diff); err != nil {
		return m, err
	}
	switch {
	case m.Files == 0 && m.Commits > 0: // deliver makes no branch of these
		m.Kept = c.Tree()
	case m.Files > 0 && work.OnlyIgnored:
		// Only the delivery names ignored files. Here, a test's report would void an approval.
	default:
		m.Kept = work.Kept
	}
	if m.Files > 0 && m.Commits > 1 {
		_, err = fmt.Fprintf(diff, historyNote, m.Commits)
	}
	if err == nil && m.Kept != "" {
		_, err = fmt.Fprintf(diff, keptNote, cmp.Or(checkout.WhyKept(c.Dir), "a stash or a side branch"), m.Kept)
	}
	return m, err
}

func (t *repoTarget) deliver(ctx context.Context, dir string) (Delivery, error) {
	c := &t.checkout
	m, err := readJSON[repoManifest](filepath.Join(dir, manifestFile))
	if err != nil {
		return Delivery{}, err
	}
	pack := filepath.Join(dir, packFile)
	if _, err := os.Lstat(t.filteredMark); err != nil {
		if pack, err = t.packAgain(ctx, m.Tip); err != nil {
			return Delivery{}, err
		}
	}
	d := Delivery{Kept: m.Kept, WhyKept: checkout.WhyKept(c.Dir)}
	if d.WhyKept != "" {
		d.Kept = c.Tree()
	}
	if m.Files == 0 { // nobody has seen what commits with an empty diff hold
		return d, nil
	}
	d.Patch, d.Protected = filepath.Join(dir, DiffFile), m.Protected
	if d.Branch, err = c.Repo.FindBranch(ctx, c.Branch, m.Tip); err != nil { // by a delivery that was then killed
		return Delivery{}, err
	}
	if d.Branch == "" {
		received, err := c.Repo.Receive(ctx, c.Start, pack, m.Tip, c.Dir, c.Branch)
		if err != nil {
			return Delivery{}, err
		}
		d.Branch = received.Branch
	}
	return d, nil
}

// packAgain returns a new pack of tip, or ErrOutdated if the work gives another commit.
func (t *repoTarget) packAgain(ctx context.Context, tip repo.Commit) (pack string, err error) {
	work, err := t.checkout.Pack(ctx)
	if err == nil && work.Tip != tip {
		err = ErrOutdated
	}
	return work.Pack, err
}
