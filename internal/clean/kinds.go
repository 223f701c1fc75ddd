package clean

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/fork"
	"sbx/internal/fstree"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
	"sbx/internal/snapshot"
	"sbx/internal/statefile"
	"sbx/internal/taint"
)

const (
	waiting     = "waits for you"
	undelivered = "holds undelivered work"
)

func (c *Cleaner) snapshots() (items []*Item, err error) {
	stores, err := snapshot.Stores(c.Paths)
	for _, s := range stores {
		usage, usageErr := s.Usage()
		if err = errors.Join(err, usageErr); usageErr == nil {
			items = append(items, c.snapshotsIn(s, usage)...)
		}
	}
	return items, err
}

func (c *Cleaner) snapshotsIn(s *snapshot.Store, usage []snapshot.Usage) (items []*Item) {
	byDir := map[string]*Item{}
	// One pass frees all of a store's items, and what killed snapshots have left.
	prune := sync.OnceValue(func() error {
		err := s.Prune(func(r snapshot.Record) bool { return byDir[r.Dir] != nil && byDir[r.Dir].Due })
		if errors.Is(err, statefile.ErrLocked) {
			return errInUse
		}
		return err
	})
	lastChange := slices.IndexFunc(usage, func(u snapshot.Usage) bool { return u.Changed })
	for i, u := range usage {
		item := &Item{
			Kind: Snapshots, Project: u.Project, Size: u.Size, ended: u.Ended, keep: c.Config.Keep.Snapshots,
			spared: i == 0 || i == lastChange, free: func(context.Context) error { return prune() },
		}
		if u.IsLive() {
			item.Needed = errInUse.Error()
		} else if !u.Finished() {
			item.Needed = "was killed; `sbx diff " + u.Run + "` finishes it"
		}
		byDir[u.Dir], items = item, append(items, item)
	}
	c.afterwards = append(c.afterwards, func(context.Context) error {
		if err := prune(); !errors.Is(err, errInUse) { // it has run already if an item was due
			return err
		}
		return nil
	})
	return items
}

func (c *Cleaner) plans() (items []*Item, err error) {
	open := sync.OnceValues(func() (*store.Store, error) {
		plans, err := store.Open(c.Paths, c.Config, sandbox.DescribeProject)
		if err == nil {
			c.closers = append(c.closers, func() error {
				for _, text := range plans.Notices() {
					c.Notice(text)
				}
				return plans.Close()
			})
		}
		return plans, err
	})
	holdings, err := store.Holdings(c.Paths)
	lastApplied := map[string]*Item{} // by project; it can be rolled back, however large it is
	for _, h := range holdings {
		item := &Item{Kind: Plans, Project: h.Project, dir: h.Dir, ended: h.Updated, keep: c.Config.Plan.KeepBackups}
		item.free = func(context.Context) error {
			plans, err := open()
			if err == nil {
				err = plans.PruneOne(h.ID)
			}
			if errors.Is(err, store.ErrState) {
				return errInUse
			}
			return err
		}
		if !h.Ended {
			item.Needed = waiting
		}
		if last := lastApplied[h.Project]; h.State == store.Applied && !h.Pruned && (last == nil || h.Updated.After(last.ended)) {
			lastApplied[h.Project] = item
		}
		items = append(items, item)
	}
	for _, item := range lastApplied {
		item.spared = true
	}
	c.afterwards = append(c.afterwards, func(context.Context) error {
		if records, _, _ := store.Peek(c.Paths, nil); !slices.ContainsFunc(records, func(r store.Record) bool { return r.Pruned }) {
			return nil
		}
		plans, err := open()
		if err != nil {
			return err
		}
		return plans.Forget(c.Config.Plan.KeepBackups)
	})
	return items, err
}

// openLog returns nil if there is none.
func (c *Cleaner) openLog() (*audit.DB, error) {
	db, err := audit.OpenExisting(c.Paths.Log())
	if err == nil {
		c.closers = append(c.closers, db.Close)
	} else if errors.Is(err, audit.ErrNoLog) {
		err = nil
	}
	return db, err
}

func (c *Cleaner) forks() (items []*Item, err error) {
	records := fork.Records{Paths: c.Paths, Environ: os.Environ()}
	var batches []audit.Batch
	if records.DB, err = c.openLog(); records.DB != nil {
		batches, err = records.Batches()
	}
	for _, dir := range subdirs(fork.Dir(c.Paths, "")) {
		item := &Item{Kind: Forks, dir: dir, keep: c.Config.Keep.Forks, Needed: undelivered}
		items = append(items, item)
		i := slices.IndexFunc(batches, func(b audit.Batch) bool { return b.Dir == dir })
		if i < 0 {
			continue
		}
		b := batches[i]
		if item.Project = cmp.Or(b.URL, b.Repo); b.Alive {
			item.Needed = errInUse.Error()
		} else if !slices.ContainsFunc(b.Forks, func(f audit.Fork) bool { return fork.HasLeftovers(b, f) }) {
			item.Needed = ""
		}
		item.free = func(ctx context.Context) (kept error) {
			err := records.Clean(ctx, fork.Cleanup{Batch: b.ID, OnStep: func(s fork.Step) {
				if s.Action != fork.Removed {
					kept = cmp.Or(s.Cause, errInUse)
				}
			}})
			return cmp.Or(err, kept)
		}
	}
	return items, err
}

func (c *Cleaner) flows() (items []*Item, err error) {
	records, err := flow.List(c.Paths)
	for _, r := range records {
		item := &Item{Kind: Flows, Project: r.Target, dir: r.Dir, ended: r.Updated, keep: c.Config.Keep.Flows}
		item.free = func(context.Context) error {
			_, err := flow.Clean(c.Paths, r.ID, false)
			return err
		}
		if r.State != flow.Done && r.State != flow.Rejected {
			item.Needed = "has not ended"
		} else if r.Delivery.Kept != "" {
			item.Needed = undelivered
		}
		items = append(items, item)
	}
	return items, err
}

func (c *Cleaner) homes() (items []*Item, err error) {
	projects := map[string]string{}
	for _, path := range taint.Open(c.Paths).Paths() {
		projects[config.ProjectKey(path)] = path
	}
	for _, dir := range subdirs(c.Paths.Projects()) {
		project := projects[filepath.Base(dir)]
		item := &Item{Kind: Homes, Project: project, dir: dir, keep: c.Config.Keep.Homes, spared: true}
		item.free = func(context.Context) error { return c.freeHome(dir, project) }
		switch {
		case project == "":
			item.Needed = "its project is unknown"
		case !isGone(project):
			item.Needed = "its project exists"
		case hasWorkTree(dir):
			item.Needed = undelivered
		case !hasEntries(filepath.Dir(project)) && (c.OlderThan == nil || *c.OlderThan > 0):
			item.Needed = "its disk may be unplugged; `--older-than 0` frees it"
		case c.Asked:
			item.keep = 0
		}
		items = append(items, item)
	}
	c.afterwards = append(c.afterwards, func(context.Context) error {
		sandbox.ForgetReported(c.Paths, isGone)
		return nil
	})
	return items, nil
}

func (c *Cleaner) freeHome(dir, project string) error {
	db, err := c.openLog()
	var live []audit.Summary
	if db != nil {
		live, err = db.LiveRuns()
	}
	if err != nil {
		return err
	} else if !isGone(project) || slices.ContainsFunc(live, func(run audit.Summary) bool { return run.Project == project }) {
		return errInUse
	}
	return fstree.Remove(dir)
}

// others are only listed.
func (c *Cleaner) others() (items []*Item, err error) {
	for _, dir := range subdirs(store.LeftOutDir(c.Paths)) {
		items = append(items, &Item{Kind: LeftOut, Project: filepath.Dir(dir), dir: dir, Needed: "is yours to delete"})
	}
	for _, dir := range subdirs(filepath.Join(c.Paths.State, "clones")) {
		items = append(items, &Item{Kind: Clones, Project: dir, dir: dir, Needed: "holds branches"})
	}
	return items, nil
}

func subdirs(dir string) (dirs []string) {
	entries, _ := os.ReadDir(dir) // what cannot be listed is not freed
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(dir, entry.Name()))
		}
	}
	return dirs
}

func hasEntries(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return len(entries) > 0
}

// hasWorkTree reports whether a command has left a git work tree near the top of one
// of a project's homes, as `git worktree add ../x` does.
func hasWorkTree(dir string) bool {
	return slices.ContainsFunc([]string{"*/*/.git", "*/*/*/.git", "*/*/*/*/.git"}, func(pattern string) bool {
		found, _ := fs.Glob(os.DirFS(dir), pattern)
		return slices.ContainsFunc(found, func(name string) bool {
			info, err := os.Lstat(filepath.Join(dir, name))
			return err == nil && info.Mode().IsRegular() && info.Size() > 0 // uv marks its cache with an empty one
		})
	})
}

func isGone(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
