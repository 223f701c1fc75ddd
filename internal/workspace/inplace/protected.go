package inplace

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/agent"
	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/plan"
	"sbx/internal/protect"
	"sbx/internal/snapshot"
	"sbx/internal/snapshot/history"
)

// A protection tells which paths the host takes commands from, at any depth.
type protection struct {
	snapshot.Record
	trees []*snapshot.Tree // from before and after the run, or none
}

func (p *Project) protection(trees []*snapshot.Tree) protection {
	return protection{p.run.Record, trees}
}

// topOf returns the protected path that is or holds path, or "".
func (p protection) topOf(path string) string {
	if fstree.WithinAny(path, p.Exempt) {
		return ""
	}
	start := 0
	if fstree.Within(path, p.Project) {
		start = len(p.Project)
	}
	for start < len(path) {
		name, _, _ := strings.Cut(path[start+1:], "/")
		dir, at := path[:start], path[:start+1+len(name)]
		switch {
		case fstree.Within(path[start+1:], agent.WorkTrees):
			at = dir + "/" + agent.WorkTrees
		case plan.IsSettingsName(name) && fstree.Within(dir, p.Project), p.isListed(at), p.isLinkToListed(at),
			fstree.IsCacheMarker(name) && p.becomesCache(dir),
			slices.Contains([]string{"config", "config.worktree", "commondir", "hooks"}, name) && p.isGitDir(dir),
			name == ".git" && p.any(at, func(e *snapshot.Entry) bool { return e != nil && !e.Mode.IsDir() }):
			return at
		}
		start = len(at)
	}
	return ""
}

// isListed also takes the project's paths for those of each work tree in it.
func (p protection) isListed(path string) bool {
	return slices.ContainsFunc(p.Protected, func(listed string) bool {
		tree, ok := strings.CutSuffix(path, listed[len(p.Project):])
		return ok && (tree == p.Project || p.any(tree+"/.git", func(e *snapshot.Entry) bool { return e != nil }))
	})
}

// becomesCache reports whether the run has marked a directory of saved files as a
// cache, which the next run's snapshot would leave out.
func (p protection) becomesCache(dir string) bool {
	if len(p.trees) == 0 || dir == p.Project {
		return false
	}
	before, after := p.trees[0].Find(dir), p.trees[len(p.trees)-1].Find(dir)
	return before.Files() > 0 && !slices.ContainsFunc(before.Names(), fstree.IsCacheMarker) && fstree.RebuildableDir("", after.Names())
}

// isLinkToListed reports whether path is a link on the way to a listed path.
func (p protection) isLinkToListed(path string) bool {
	return slices.ContainsFunc(p.Protected, func(listed string) bool { return strings.HasPrefix(listed, path) && fstree.Within(listed, path) }) &&
		p.any(path, (*snapshot.Entry).IsLink)
}

func (p protection) isGitDir(dir string) bool {
	return filepath.Base(dir) == ".git" || p.any(dir, isGitDirEntry)
}

func isGitDirEntry(e *snapshot.Entry) bool {
	return history.IsRepository(e) || e.Child("HEAD") != nil && e.Child("commondir") != nil
}

func (p protection) any(path string, test func(*snapshot.Entry) bool) bool {
	return slices.ContainsFunc(p.trees, func(t *snapshot.Tree) bool { return test(t.Find(path)) })
}

// addNestedProtection lists what the entry e at path leads the host to run, if it is
// a repository inside the project or a protected link.
func (p *Project) addNestedProtection(user git.User, path string, e *snapshot.Entry) {
	var targets []string
	switch {
	case e.Name == ".git" && filepath.Dir(path) != p.run.Project:
		layout, _ := user.Inspect(filepath.Dir(path), nil) // what it has found still counts
		targets = slices.Concat(layout.ControlPaths, layout.HookScripts)
	case e.IsLink() && p.protection(nil).topOf(path) != "":
		targets = []string{path}
	}
	for _, target := range targets {
		r, _ := fstree.Resolve(target)
		paths := []string{r.Path}
		for _, link := range r.Links {
			paths = append(paths, link.Path)
		}
		for _, path := range paths {
			if strings.HasPrefix(path, p.run.Project+"/") && filepath.Base(path) != "HEAD" && !plan.InGit(path[len(p.run.Project):]) &&
				p.protection(nil).topOf(path) == "" {
				p.run.Protected = append(p.run.Protected, path)
			}
		}
	}
}

// gitTimeout bounds the questions to git. Without an answer, the safer choice stands.
const gitTimeout = time.Minute

// liftVaryingFiles makes writable those of git's own files in the work tree that a
// checkout may have to replace. If it could not, the next commit would be wrong.
func (p *Project) liftVaryingFiles(ctx context.Context, guard *protect.Guard) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	before := history.Snapshot{Store: p.store, Tree: p.before}
	for _, path := range guard.GitFiles {
		dir, gitDir, _ := git.FindWorkTree(before, path)
		common, _ := history.CommonDir(gitDir)
		if r, err := before.OpenCurrent(common); err == nil {
			if varies(ctx, r, path[len(dir)+1:]) {
				guard.Lift(path)
			}
			r.Close()
		}
	}
}

// varies reports whether the branches, or recent commits, differ in the file name.
func varies(ctx context.Context, r *history.Repository, name string) bool {
	refs, _ := r.Refs(ctx)
	recent, _ := r.Recent(ctx, 1000)
	var names []string
	for ref, tip := range refs {
		if strings.HasPrefix(ref, "refs/heads/") {
			names = append(names, tip+":"+name)
		}
	}
	branches := len(names)
	for _, commit := range recent {
		names = append(names, commit+":"+name)
	}
	objects, err := r.Lookup(ctx, names...)
	if err != nil {
		return false
	}
	objects = append(objects[:branches:branches], slices.DeleteFunc(objects[branches:], func(object string) bool { return object == "" })...)
	return len(slices.Compact(objects)) > 1
}
