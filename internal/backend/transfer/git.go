package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
	"sbx/internal/git"
)

// Git's refs and its index make sense only together. If the user has used git here meanwhile,
// half of the far side's would undo their work, or have their next commit undo the command's.

// gitDirOf returns the outermost git directory that holds a path, or "".
func gitDirOf(name string) string {
	if before, _, found := strings.Cut(name, "/.git/"); found {
		return before + "/.git"
	}
	return ""
}

// isGitState reports whether a path in a git directory is a ref, a HEAD or an index.
func isGitState(name string) bool {
	name = strings.TrimPrefix(name, gitDirOf(name))
	before, _, isRef := strings.Cut(name, "/refs/")
	if !isRef {
		before = path.Dir(name)
	}
	return path.Base(before) != "logs" && (isRef || slices.Contains([]string{"HEAD", "index", "packed-refs"}, path.Base(name)))
}

// reconcileGit returns the changes to make. Of a git directory whose state has changed on both
// sides, those are only the new objects, and a new branch for each that the command has moved.
func (a *applier) reconcileGit(changes []received) (rest []received) {
	var diverged []string
	for _, c := range changes {
		if dir := gitDirOf(c.path); dir != "" && isGitState(c.path) && !slices.Contains(diverged, dir) && a.conflicts(c) {
			diverged = append(diverged, dir)
		}
	}
	var unpacked []received
	for _, c := range changes {
		if c.isFile() && path.Base(c.path) == "packed-refs" && slices.Contains(diverged, gitDirOf(c.path)) {
			unpacked = append(unpacked, a.unpackRefs(c, changes, maxUnpacked-len(unpacked))...)
		}
	}
	branches := map[string][]string{}
	for _, c := range append(slices.Clip(changes), unpacked...) {
		dir := gitDirOf(c.path)
		switch ref := rescuedRef(c, filepath.Base(a.keepDir)); {
		case !slices.Contains(diverged, dir), !c.Gone && !isGitState(c.path) && strings.Contains(c.path[len(dir):], "/objects/"):
			rest = append(rest, c)
		case ref != "":
			_, branch, _ := strings.Cut(ref[len(dir):], headsDir)
			c.path, c.Was, c.WasMode, branches[dir] = ref, "", 0, append(branches[dir], branch)
			rest = append(rest, c)
		case c.isFile() && a.err == nil:
			a.err = a.keep(c)
		}
	}
	for _, dir := range diverged {
		why := fmt.Errorf("%w, so the command's edits are uncommitted", ErrConflict)
		if len(branches[dir]) > 0 {
			why = fmt.Errorf("%w, and its commits are on the branch %s", why, strings.Join(branches[dir], ", "))
		}
		a.leftOut = append(a.leftOut, LeftOut{dir, why})
	}
	return rest
}

const headsDir = "/refs/heads/"

// maxUnpacked bounds the files of unpacked refs, for which Receive has counted no disk.
const maxUnpacked = 1000

// unpackRefs returns a loose ref for each branch or stash that the command has moved and
// then packed, as `git gc` does. changes are sorted by path.
func (a *applier) unpackRefs(packed received, changes []received, most int) (refs []received) {
	ours := map[string]bool{}
	if o, err := a.open(packed.path, false); err == nil {
		text, _ := o.dir.ReadFile(o.name) // there need be none
		_ = o.dir.Close()
		for line := range strings.Lines(string(text)) {
			ours[line] = true
		}
	}
	theirs, _ := git.HostFiles{}.ReadFile(packed.file) // in any case it is kept
	for line := range strings.Lines(string(theirs)) {
		commit, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if len(refs) == most || ours[line] || name != "refs/stash" && !strings.HasPrefix("/"+name, headsDir) {
			continue
		}
		ref := received{path: path.Dir(packed.path) + "/" + name, file: fmt.Sprint(packed.file, "-", len(refs))}
		ref.Change = Change{Path: wire.Name(ref.path), Mode: packed.Mode, Size: int64(len(commit) + 1), Modified: packed.Modified}
		ref.sum, _ = fstree.Sum(context.Background(), strings.NewReader(commit+"\n"))
		i, isLoose := slices.BinarySearchFunc(changes, ref.path, func(c received, name string) int { return cmp.Compare(c.path, name) })
		if !ref.isSound() || isLoose && (changes[i].isFile() || changes[i].Was == ref.content()) {
			continue // a loose ref overrides it, or it is as it was sent
		}
		a.err = cmp.Or(a.err, os.WriteFile(ref.file, []byte(commit+"\n"), 0o600))
		refs = append(refs, ref)
	}
	return refs
}

// rescuedRef returns the path below prefix for a branch, a stash or a detached HEAD, or "".
func rescuedRef(c received, prefix string) string {
	dir := gitDirOf(c.path)
	if dir == "" || !c.isFile() || !isGitState(c.path) || c.Size > 100 {
		return ""
	} else if text, _ := os.ReadFile(c.file); strings.HasPrefix(string(text), "ref:") {
		return ""
	}
	switch before, name, isBranch := strings.Cut(c.path[len(dir):], headsDir); {
	case isBranch:
		return dir + before + headsDir + prefix + "/" + name
	case c.path == dir+"/refs/stash":
		return dir + headsDir + prefix + "/stash"
	case path.Base(c.path) == "HEAD" && !strings.Contains(c.path[len(dir):], "/modules/") && !strings.Contains(c.path[len(dir):], "/refs/"):
		return dir + headsDir + prefix + "/detached"
	}
	return ""
}

// conflicts reports whether a file is by now neither as it was sent nor as it is to be.
func (a *applier) conflicts(c received) bool {
	if c.Mode.IsDir() || c.WasMode.IsDir() {
		return false
	}
	o, err := a.open(c.path, false)
	if err != nil {
		return errors.Is(err, ErrConflict) && c.Was != "" && !c.Gone
	}
	defer o.dir.Close()
	_, now, err := o.read(c.path)
	return err == nil && now != c.Was && now != c.content()
}
