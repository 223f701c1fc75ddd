package fork

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/audit"
	"sbx/internal/job"
	"sbx/internal/repo"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
	"sbx/internal/workspace/checkout"
)

// A Batch is a set of forks whose options have passed their checks. It can be run once.
type Batch struct {
	options  Options
	requests []headless.Request // one for each fork
	branches []string           // likewise
	parallel int

	repo      *repo.Repo
	start     repo.Start
	publisher *publisher // nil unless the results are to be pushed
	db        *audit.DB
}

// Prepare checks all that can be checked before a fork starts, and reports the
// problems together where it can. The caller closes the batch.
func Prepare(ctx context.Context, o Options) (*Batch, error) {
	if o.Branch == "" {
		o.Branch = generatedName(time.Now())
	}
	b := &Batch{options: o}
	if err := b.prepare(ctx); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *Batch) prepare(ctx context.Context) (err error) {
	o := b.options
	var problems problems
	b.requests, err = o.requests()
	problems.add(err)
	problems.add(repo.CheckBranchName(o.Branch))
	if _, err := os.Stat(o.Repo); err != nil && len(problems) > 0 {
		return problems.err() // it may be a URL, and a typo is not worth the wait for a clone
	}
	if b.repo, err = repo.Open(ctx, o.Job.Paths, o.Repo, o.Job.Environ); err != nil {
		problems.add(err)
		return problems.err()
	}

	problems.add(b.repo.CheckWritable())
	problems.add(b.chooseBranches(ctx))
	if len(o.Prompts) > 0 || len(o.Command) > 0 {
		problems.add(b.checkJob(ctx))
	}
	if o.Push || o.PullRequests {
		b.publisher, err = newPublisher(ctx, b.repo, o.Job.Getenv, o.Job.Config, o.PullRequests, b.start.Branch, o.Job.Notice)
		problems.add(err)
	}
	if len(problems) > 0 {
		return problems.err()
	}

	if b.db, err = audit.Open(o.Job.Paths.Log()); err != nil {
		return err
	}
	b.db.Warn = o.Job.Warn
	b.parallel = min(len(b.requests), cmp.Or(o.Parallel, parallelAt(o.Job.Profile)))
	if most := parallelByDescriptors(); b.parallel > most {
		b.parallel = most
		o.Job.Notice(fmt.Sprintf("only %d forks run at once, for lack of descriptors; `ulimit -Hn` has the limit", most))
	}
	b.noticeStart(ctx)
	if b.publisher != nil {
		b.noticeUnpushed(ctx)
	}
	return nil
}

func (b *Batch) chooseBranches(ctx context.Context) (err error) {
	if b.start, err = b.repo.Start(ctx, b.options.Branch); err != nil {
		return err
	}
	b.branches, err = b.repo.FreeNames(ctx, b.options.Branch, len(b.requests))
	return err
}

// checkJob returns what would keep every fork from working: the sandbox flags, the
// program, or an agent's credentials and API host. It starts nothing.
func (b *Batch) checkJob(ctx context.Context) error {
	group, err := job.NewGroup(b.options.Job)
	if err != nil {
		return err
	}
	b.options.Job.Group = group

	j := b.options.Job
	if err := checkout.CheckProfile(j.Profile); err != nil {
		return err
	}
	c := &checkout.Checkout{Repo: b.repo, Dir: filepath.Join(batchesDir(j.Paths), "never-made")}
	j.Workspace, j.Origin = c, c.Origin()
	j.Command = b.command(headless.Request{Agent: cmp.Or(b.options.Agent, headless.Claude)})

	// Notices are of no use beside an error, which may say the same.
	var notices []string
	j.Notice = func(text string) { notices = append(notices, text) }
	if err := job.Check(ctx, j); err != nil {
		return err
	}
	for _, text := range notices {
		b.options.Job.Notice(text)
	}
	return nil
}

func (b *Batch) command(r headless.Request) []string {
	if len(b.options.Command) > 0 {
		return b.options.Command
	}
	return r.Command()
}

// noticeStart points out where the forks' start differs from what the user sees.
func (b *Batch) noticeStart(ctx context.Context) {
	for _, text := range b.start.Notices {
		b.options.Job.Notice(text)
	}
	if b.start.Existed {
		b.options.Job.Notice(fmt.Sprintf("the branch %s exists and stays as it is: the forks start from it, and the first result goes to %s",
			printable.Word(b.options.Branch), printable.Word(b.branches[0])))
	}
	paths, err := b.repo.Uncommitted(ctx)
	if err != nil {
		b.options.Job.Warn(fmt.Errorf("cannot look for uncommitted changes: %w", err))
	}
	if len(paths) == 0 {
		return
	}
	const shown = 3
	list := printable.Command(paths[:min(len(paths), shown)])
	if len(paths) > shown {
		list += " ..."
	}
	b.options.Job.Notice(fmt.Sprintf("the forks will not see the uncommitted changes to %s: %s", units.Count(len(paths), "file"), list))
}

// noticeUnpushed points out the user's own commits, which a push of a result takes along.
func (b *Batch) noticeUnpushed(ctx context.Context) {
	if n, err := b.repo.Unpushed(ctx, b.start.Commit); err != nil {
		b.options.Job.Warn(fmt.Errorf("cannot look for unpushed commits: %w", err))
	} else if n > 0 {
		b.options.Job.Notice(fmt.Sprintf("pushing the results also publishes %s that no remote is known to have; to look: %s", units.Count(n, "earlier commit"),
			printable.Command([]string{"git", "-C", b.repo.Dir, "log", string(b.start.Commit)[:12], "--not", "--remotes"})))
	}
}

// Close frees what the batch holds.
func (b *Batch) Close() (err error) {
	if b.db != nil {
		err = b.db.Close()
	}
	if group := b.options.Job.Group; group != nil {
		err = errors.Join(err, group.Close())
	}
	return err
}

// generatedName sorts by time. It has no slash, with which a branch named for
// the part before would clash, and it never ends in what looks like a number.
func generatedName(now time.Time) string {
	return "sbx-" + now.Format("20060102-1504") + "-f" + strings.ToLower(rand.Text()[:4])
}
