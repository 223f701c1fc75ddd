package summary

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/fstree"
	"sbx/internal/plan"
	"sbx/internal/repo"
	"sbx/internal/snapshot"
	"sbx/internal/snapshot/history"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
)

// Bounds on the work for one repository, which a command may have filled.
const (
	maxBranches = 20
	gitTimeout  = 20 * time.Second
)

// A Repository is what happened in one git directory.
type Repository struct {
	Dir     string
	Events  []string // such as "2 new commits on main"
	Commits int      // new ones on branches
	Lost    bool     // it no longer has commits that it had
}

func (r *Repository) add(format string, args ...any) {
	r.Events = append(r.Events, fmt.Sprintf(format, args...))
}

func compare(ctx context.Context, before, after history.Snapshot, dir string, changes []snapshot.Change) Repository {
	r := Repository{Dir: dir}
	var refsChanged, objectsDeleted bool
	var staged, largeFiles, others int
	for _, c := range changes {
		switch name := c.Path[min(len(dir)+1, len(c.Path)):]; {
		case c.Before.IsDir() || c.After.IsDir(), before.SameIndex(c.Path, c.Before, c.After):
		case fstree.WithinAny(name, []string{"refs", "packed-refs", "reftable"}):
			refsChanged = true
		case fstree.Within(name, "objects"):
			objectsDeleted = objectsDeleted || c.Before != nil
			others++
		case fstree.Within(name, "lfs/objects") && c.Before != nil:
			largeFiles++
		case filepath.Base(name) == "index":
			staged++
		default:
			others++
		}
	}
	was, is := history.IsRepository(before.Find(dir)), history.IsRepository(after.Find(dir))
	switch {
	case was && !is:
		r.Lost = before.Find(dir+"/objects").Files() > 0
		r.add("the repository was deleted")
		return r
	case is && !was:
		r.add("a new repository")
	}
	if is && (refsChanged || objectsDeleted) {
		ctx, cancel := context.WithTimeout(ctx, gitTimeout)
		defer cancel()
		if err := r.compareRefs(ctx, before, after, objectsDeleted); err != nil {
			r.add("refs or objects changed, and git cannot say how")
		}
	}
	if largeFiles > 0 {
		r.Lost = true
		r.add("Git LFS lost %s", units.Count(largeFiles, "file"))
	}
	if from, to := branchOf(before, dir), branchOf(after, dir); was && from != to {
		r.add("switched from %s to %s", from, to)
	}
	switch {
	case len(r.Events) > 0:
	case staged > 0:
		r.add("the index changed")
	case others > 0 || refsChanged:
		r.add("no branch moved, but other records changed")
	}
	return r
}

func branchOf(s history.Snapshot, gitDir string) string {
	head, _ := s.ReadFile(gitDir + "/HEAD")
	if name, ok := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: refs/heads/"); ok {
		return name
	}
	return fmt.Sprintf("commit %.7s", head)
}

func (r *Repository) compareRefs(ctx context.Context, before, after history.Snapshot, objectsDeleted bool) error {
	now, err := after.Open(r.Dir)
	if err != nil {
		return err
	}
	defer now.Close()
	old := repo.Refs{}
	if history.IsRepository(before.Find(r.Dir)) {
		then, err := before.Open(r.Dir)
		if err != nil {
			return err
		}
		defer then.Close()
		if old, err = then.Refs(ctx); err != nil {
			return err
		}
	}
	if objectsDeleted && len(old) > 0 {
		tips, err := now.Lookup(ctx, slices.Collect(maps.Values(old))...)
		if r.Lost = err != nil || slices.Contains(tips, ""); r.Lost {
			r.add("commits were deleted")
			return nil
		}
	}
	refs, err := now.Refs(ctx)
	if err != nil {
		return err
	}
	if err := r.compareBranches(ctx, now, old, refs); err != nil || r.Commits == 0 || len(old) == 0 {
		return err
	}
	names, err := now.Touched(ctx, old)
	if names = slices.DeleteFunc(names, func(name string) bool { return !plan.IsProtected(name) }); len(names) > 0 {
		r.add("new commits change the protected %s", table.FirstFew(names, 5, ", "))
	}
	return err
}

func (r *Repository) compareBranches(ctx context.Context, now *history.Repository, old, refs repo.Refs) error {
	all, counted := maps.Clone(old), maps.Clone(old)
	maps.Copy(all, refs)
	others := 0
	for _, name := range slices.Sorted(maps.Keys(all)) {
		branch, isBranch := strings.CutPrefix(name, "refs/heads/")
		switch {
		case old[name] == refs[name]:
		case !isBranch || len(r.Events) >= maxBranches:
			others++
		case refs[name] == "":
			r.add("branch %s was deleted", branch)
		default:
			made, err := now.Count(ctx, refs[name], counted)
			if err == nil {
				err = r.describeMove(ctx, now, branch, old[name], refs[name], made)
			}
			if err != nil {
				return err
			}
			counted["new "+name], r.Commits = refs[name], r.Commits+made
		}
	}
	if others > 0 {
		r.add("%s changed", units.Count(others, "other ref"))
	}
	return nil
}

// describeMove adds the event for a branch that has made new commits, and may have been new itself.
func (r *Repository) describeMove(ctx context.Context, now *history.Repository, branch, from, to string, made int) error {
	if from == "" && made == 0 {
		r.add("new branch %s", branch)
		return nil
	} else if from == "" {
		r.add("new branch %s with %s", branch, units.Count(made, "new commit"))
		return nil
	}
	dropped, err := now.Count(ctx, from, repo.Refs{branch: to})
	switch {
	case dropped > 0 && made == 0:
		r.add("branch %s dropped %s", branch, units.Count(dropped, "commit"))
	case dropped > 0:
		r.add("branch %s dropped %s and has %s", branch, units.Count(dropped, "commit"), units.Count(made, "new one"))
	case made > 0:
		r.add("%s on %s", units.Count(made, "new commit"), branch)
	default:
		r.add("branch %s moved forward", branch)
	}
	return err
}
