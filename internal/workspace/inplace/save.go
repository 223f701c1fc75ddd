package inplace

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/plan"
	"sbx/internal/plan/store"
	"sbx/internal/protect"
	"sbx/internal/sandbox"
	"sbx/internal/snapshot"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
)

// Begin saves the area, and returns what the sandbox must show in its place. It may
// lift some of the guard's protections.
func (p *Project) Begin(ctx context.Context, area sandbox.Area, profile config.Profile, guard *protect.Guard, progress func(done, total int64)) (_ sandbox.InPlace, err error) {
	p.progress = progress
	if p.run, err = p.store.NewRun(); err != nil {
		return sandbox.InPlace{}, errCannotSave(err)
	}
	r := &p.run.Record
	r.Project, r.Limit, r.Exempt, r.Outside, r.Home, r.HomeDir = area.Roots[0], profile.SnapshotLimit, area.Exempt, area.Outside, area.Home, area.HomeDir
	r.Protected = slices.DeleteFunc(slices.Clone(guard.Reviewable), func(path string) bool { return plan.IsSettingsName(filepath.Base(path)) })
	r.Copied = outermost(guard.Copied)

	view, err := p.save(ctx, area)
	if err == nil {
		p.noticeWaitingPlans()
		p.liftVaryingFiles(ctx, guard)
		view.ReadOnly = append(view.ReadOnly, p.unsavedProtected()...)
		view.Copies, err = p.makeCopies(ctx, &view.ReadOnly)
	}
	if err != nil {
		return view, errCannotSave(err)
	}
	r.Fixed = slices.Concat(area.Fixed, view.ReadOnly)
	if !profile.Nested { // which can rename them
		r.Fixed = append(r.Fixed, guard.Existing...)
	}
	r.Fixed = slices.DeleteFunc(r.Fixed, func(path string) bool { return p.before.Find(path) == nil })
	return view, nil
}

// noticeWaitingPlans warns of held changes that an earlier run committed. The files
// lack them, so `git commit -a` would take them out again.
func (p *Project) noticeWaitingPlans() {
	for _, id := range p.store.Flagged() {
		if store.IsOpen(p.host.Paths, store.ID(id)) {
			p.host.noticef("plan %s still holds committed changes to protected paths, which `git commit -a` would revert; to accept them: sbx plan apply --yes %[1]s", id)
		} else {
			p.store.Unflag(id)
		}
	}
}

func (p *Project) discard() {
	if p.run != nil {
		_ = p.run.Discard() // or pruning does
	}
	p.inUse.Unlock()
}

func outermost(dirs []string) []string {
	return slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return fstree.Outermost(dir, dirs) != dir })
}

func (p *Project) save(ctx context.Context, area sandbox.Area) (view sandbox.InPlace, err error) {
	if others, _ := p.store.Unfinished(); len(others) > 0 { // Recover has reported an error
		if i := slices.IndexFunc(others, snapshot.Record.IsLive); i >= 0 {
			p.run.Baseline = cmp.Or(others[i].Baseline, others[i].Before)
		}
	}
	latest := <-p.latest
	p.before, err = p.store.Take(ctx, snapshot.Request{
		Roots: area.Roots, Fixed: area.Fixed, Previous: latest, MustSave: p.mustSave, Limit: p.run.Limit, Progress: p.progress,
	})
	if err == nil {
		err = p.store.Commit(p.before)
	}
	if err != nil {
		return view, err
	}
	p.run.Before = p.before.Sum()
	p.store.SetLatest(p.before)

	var tooLarge, unreadable []string
	for path, e := range p.before.All() {
		switch {
		case e.Skipped == snapshot.TooLarge:
			tooLarge = append(tooLarge, p.name(path)+" ("+units.Bytes(e.Size)+")")
		case e.Skipped != snapshot.Unreadable && e.Skipped != snapshot.TooDeep:
			p.addNestedProtection(area.Git, path, e)
			continue
		case latest == nil || latest.Find(path) == nil || latest.Find(path).Skipped == 0:
			unreadable = append(unreadable, p.name(path))
		}
		view.ReadOnly = append(view.ReadOnly, path)
	}
	if tooLarge != nil {
		p.host.noticef("read-only in this run, since there is no room to save them for `sbx undo`: %s", table.FirstFew(tooLarge, 10, ", "))
		p.host.noticef("hint: the limit is the free disk, or --snapshot-limit %s (snapshot-limit in a profile); --read names such a folder for good", units.Bytes(p.run.Limit))
	}
	if unreadable != nil {
		p.host.noticef("read-only inside, since sbx cannot read and save them: %s", table.FirstFew(unreadable, 10, ", "))
	}
	return view, nil
}

// name returns a path as a user in the project would write it.
func (p *Project) name(path string) string {
	return printable.Word(strings.TrimPrefix(path, p.run.Project+"/"))
}

// mustSave keeps a directory that looks like a cache if git tracks it, or if a
// protected path could hide in it.
func (p *Project) mustSave(dir string, names []string) bool {
	if !fstree.Within(dir, p.run.Project) || plan.InGit(dir[len(p.run.Project):]) || slices.Contains(p.run.Copied, dir) {
		return true
	}
	inCopy := p.inCopy(dir) && !inAgentWorkTree(dir)
	return !inCopy && p.protection(nil).topOf(dir) != "" || p.index.tracksBelow(dir) ||
		slices.ContainsFunc(names, func(name string) bool { return name == ".git" || name == "HEAD" || plan.IsSettingsName(name) })
}

// unsavedProtected returns the protected paths that lie in a cache. Nothing could
// put them back.
func (p *Project) unsavedProtected() (paths []string) {
	for _, path := range p.run.Protected {
		if _, err := os.Lstat(path); err == nil && p.before.Find(path) == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// indexes reads the index of each work tree once.
type indexes struct {
	mu    sync.Mutex
	trees map[string]*git.WorkTree // nil for one that cannot be read
}

func (ix *indexes) tracksBelow(path string) bool {
	dir, gitDir, found := git.FindWorkTree(git.HostFiles{}, path)
	if !found {
		return false
	}
	ix.mu.Lock()
	defer ix.mu.Unlock()
	w, known := ix.trees[dir]
	if !known {
		if ix.trees == nil {
			ix.trees = map[string]*git.WorkTree{}
		}
		w, _ = git.OpenWorkTree(git.HostFiles{}, dir, gitDir)
		ix.trees[dir] = w
	}
	return w == nil || w.TracksBelow(path)
}

// Current takes a snapshot of what the run of r could change, as it is now. The store
// must be in use, and previous is a tree of that run.
func Current(ctx context.Context, store *snapshot.Store, r snapshot.Record, previous *snapshot.Tree) (*snapshot.Tree, error) {
	p := &Project{store: store, run: &snapshot.Run{Record: r}}
	return p.scan(ctx, previous, nil)
}

func (p *Project) scan(ctx context.Context, previous *snapshot.Tree, copies map[string]string) (*snapshot.Tree, error) {
	p.index.trees = nil
	return p.store.Take(ctx, snapshot.Request{
		Roots: previous.Roots(), Fixed: p.run.Fixed, Copies: copies, Previous: previous, AfterRun: true,
		MustSave: p.mustSave, Limit: p.run.Limit, Progress: p.progress,
	})
}
