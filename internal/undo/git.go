package undo

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/snapshot"
	"sbx/internal/snapshot/history"
)

func (u *Undo) gitDirOf(path string) string { return history.GitDirOf(path, u.run.Before, u.run.After) }

// byRepository names each git directory once, in place of the paths in it.
func (u *Undo) byRepository(all []Exception) (short []Exception) {
	seen := map[string]bool{}
	for _, e := range all {
		if dir := u.gitDirOf(e.Path); dir != "" {
			e.Path = dir
		}
		if !seen[e.Path] {
			seen[e.Path], short = true, append(short, e)
		}
	}
	return short
}

// keepRepositoriesWhole changes the verdicts in git directories, whose files depend
// on each other.
func (u *Undo) keepRepositoriesWhole(verdicts []*verdict) []*verdict {
	inGit := map[string][]*verdict{}
	for _, v := range verdicts {
		if dir := u.gitDirOf(v.path); dir != "" {
			inGit[dir] = append(inGit[dir], v)
		}
	}
	since := map[string][]snapshot.Change{}
	for _, c := range snapshot.Diff(u.run.After, u.now.Tree) {
		if dir := u.gitDirOf(c.Path); !c.TimeOnly() && inGit[dir] != nil && !u.now.SameIndex(c.Path, c.Before, c.After) {
			since[dir] = append(since[dir], c)
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(inGit)) {
		verdicts = append(verdicts, u.keepRepositoryWhole(dir, inGit[dir], since[dir])...)
	}
	return verdicts
}

// keepRepositoryWhole gets the changes in dir since the run too. It may return more verdicts.
func (u *Undo) keepRepositoryWhole(dir string, all []*verdict, since []snapshot.Change) (more []*verdict) {
	var objects, metadata []*verdict
	for _, v := range all {
		if isObject(v.path[len(dir):]) {
			objects = append(objects, v)
		} else {
			metadata = append(metadata, v)
		}
	}
	madeByRun := u.run.Before.Find(dir) == nil
	if history.IsRepository(u.now.Find(dir)) {
		repacked := slices.ContainsFunc(since, func(c snapshot.Change) bool { return filepath.Base(c.Path) == "packed-refs" && c.After != nil })
		for _, v := range metadata {
			packedSince := repacked && strings.Contains(v.path[len(dir):], "/refs/") && v.result.IsFile() && u.now.Find(v.path) == nil
			if packedSince && !u.isUndone(dir) || madeByRun && len(since) > 0 && v.action == take {
				v.action, v.why = conflict, "it has been used since the run"
			}
		}
		propagateConflict(metadata)
		u.leaveOtherWorkTrees(dir, metadata)
	}
	// The run's objects go only if nothing else can have come to need them.
	onlyTheRuns := u.selection.covers(dir) && len(since) == 0 && !slices.ContainsFunc(all, (*verdict).isContested)
	if goesWhole := madeByRun && u.force; !onlyTheRuns && !goesWhole {
		keepNewObjects(objects)
	}
	// The old refs need the objects that git has pruned since.
	if slices.ContainsFunc(metadata, func(v *verdict) bool {
		return v.original.IsFile() && !snapshot.Same(v.original, v.result) && (v.action == take || u.force && v.isContested())
	}) {
		for _, c := range since {
			if original := u.run.Before.Find(c.Path); c.After == nil && original.IsFile() && isObject(c.Path[len(dir):]) && !isDerived(c.Path) {
				more = append(more, &verdict{path: c.Path, original: original, action: take, direct: true})
			}
		}
	}
	return more
}

// isUndone reports whether the packed refs in dir are as they were before the run.
func (u *Undo) isUndone(dir string) bool {
	return snapshot.Same(u.run.Before.Find(dir+"/packed-refs"), u.now.Find(dir+"/packed-refs"))
}

// isDerived reports whether a file among the objects only describes others.
func isDerived(path string) bool {
	return strings.Contains(path, "/objects/info/") || strings.Contains(path, "multi-pack-index") || strings.HasSuffix(path, ".bitmap")
}

func isObject(name string) bool {
	above, _, found := strings.Cut(name+"/", "/objects/")
	return found && !strings.Contains(above+"/", "/refs/")
}

func (v *verdict) isContested() bool {
	return v.action == conflict || v.action == doubt || v.action == notOurs
}

// propagateConflict leaves all of a repository's refs, logs and indexes if it leaves any. An old
// ref that came back could hide a newer one that has been packed.
func propagateConflict(metadata []*verdict) {
	i := slices.IndexFunc(metadata, (*verdict).isContested)
	if i < 0 {
		return
	}
	cause := *metadata[i]
	if cause.action == notOurs {
		cause.action, cause.why = doubt, "it was used after sbx was killed"
	}
	for _, v := range metadata {
		if v.action == take {
			v.action, v.why = cause.action, cause.why
		}
	}
}

// keepNewObjects deletes no object, since later commits may need it. git prunes the
// others in time.
func keepNewObjects(objects []*verdict) {
	for _, v := range objects {
		if v.original == nil || v.action == conflict {
			v.action = ignore
		}
	}
}

// leaveOtherWorkTrees doubts all but the project's own HEAD, index and branch, if a
// work tree that the command could not see was used during the run.
func (u *Undo) leaveOtherWorkTrees(dir string, metadata []*verdict) {
	before, after := history.Snapshot{Store: u.run.Store, Tree: u.run.Before}, history.Snapshot{Store: u.run.Store, Tree: u.run.After}
	_, own, _ := git.FindWorkTree(before, u.run.Project+"/.git")
	isOutside := func(gitDir string) bool {
		pointer, _ := after.ReadFile(gitDir + "/gitdir")
		return gitDir != own && !strings.HasPrefix(string(pointer), u.run.Project+"/")
	}
	if common, _ := history.CommonDir(own); common != dir || !slices.ContainsFunc(metadata, func(v *verdict) bool {
		gitDir := workTreeOf(dir, v.path)
		return gitDir != "" && v.result.IsFile() && isOutside(gitDir) && !snapshot.Same(v.original, v.result) && !u.now.SameIndex(v.path, v.original, v.result)
	}) {
		return
	}
	var branches []string
	for _, s := range []history.Snapshot{before, after} {
		head, _ := s.ReadFile(own + "/HEAD")
		ref := strings.TrimSpace(strings.TrimPrefix(string(head), "ref: "))
		branches = append(branches, dir+"/"+ref, dir+"/logs/"+ref)
	}
	packed := slices.ContainsFunc(metadata, func(v *verdict) bool {
		return fstree.WithinAny(v.path, []string{dir + "/packed-refs", dir + "/reftable"})
	})
	for _, v := range metadata {
		if v.action == take && (packed || workTreeOf(dir, v.path) != own && !slices.Contains(branches, v.path)) {
			v.action, v.why = doubt, "another work tree was used during the run, so what may be its work stays"
		}
	}
}

// workTreeOf returns the git directory of the one work tree that a path in dir is
// for, or "" if all share it.
func workTreeOf(dir, path string) string {
	name := strings.TrimPrefix(path, dir+"/")
	if rest, ok := strings.CutPrefix(name, "worktrees/"); ok {
		tree, _, _ := strings.Cut(rest, "/")
		return filepath.Join(dir, "worktrees", tree)
	}
	if slices.Contains([]string{"HEAD", "index", "logs/HEAD", "ORIG_HEAD", "COMMIT_EDITMSG"}, name) {
		return dir
	}
	return ""
}
