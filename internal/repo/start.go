package repo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"sbx/internal/hint"
)

// A Start is the commit from which work begins, and what a checkout of it needs.
// Flows store it as JSON, so the tags must not change.
type Start struct {
	Commit  Commit   `json:"Commit"`
	Branch  string   `json:"Branch"`  // the one it was read from; "" for a detached HEAD
	Existed bool     `json:"Existed"` // the branch that was asked for exists
	Objects []string `json:"Objects"` // directories to share read-only; see ObjectsPath
	Shallow []Commit `json:"Shallow"` // where the history is cut off
	Notices []string `json:"Notices"` // what the user should know before work begins
}

// Start returns the tip of branch, here or else at origin. If there is no such
// branch, or branch is "", it returns HEAD.
func (r *Repo) Start(ctx context.Context, branch string) (Start, error) {
	s, err := r.startingPoint(ctx, branch)
	if err != nil {
		return Start{}, err
	}
	if s.Objects, err = r.objectDirs(ctx); err != nil {
		return Start{}, err
	}
	for _, dir := range s.Objects {
		if dir != filepath.Join(r.GitDir, "objects") {
			s.Notices = append(s.Notices, fmt.Sprintf("the repository borrows objects from %q, so sandboxes can read those too", dir))
		}
	}
	shallow, err := os.ReadFile(filepath.Join(r.GitDir, "shallow"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Start{}, err
	}
	for commit := range strings.FieldsSeq(string(shallow)) {
		s.Shallow = append(s.Shallow, Commit(commit))
	}
	if r.checkCommits(s.Shallow...) != nil {
		return Start{}, fmt.Errorf("%q is damaged", filepath.Join(r.GitDir, "shallow"))
	}
	notices, err := r.checkoutNotices(ctx, s.Commit)
	s.Notices = append(s.Notices, notices...)
	return s, err
}

func (r *Repo) startingPoint(ctx context.Context, branch string) (Start, error) {
	if branch != "" {
		if err := CheckBranchName(branch); err != nil {
			return Start{}, err
		}
		branches, err := r.branches(ctx)
		if tip, ok := branches[branch]; ok || err != nil {
			return Start{Commit: tip, Branch: branch, Existed: true}, err
		}
	}
	head, name := fetchedHead, r.remoteHead
	if r.URL == "" {
		ref, err := r.git(ctx, "symbolic-ref", "--quiet", "HEAD")
		if err != nil && !isExit1(err) {
			return Start{}, err
		}
		head, name = "HEAD", strings.TrimPrefix(ref, heads)
	}
	tip, err := r.git(ctx, "rev-parse", "--quiet", "--verify", head+"^{commit}")
	if isExit1(err) && r.bare { // perhaps a kept clone, opened by its path
		name = ""
		tip, err = r.git(ctx, "rev-parse", "--quiet", "--verify", fetchedHead+"^{commit}")
	}
	if isExit1(err) {
		err = hint.With(errors.New("the repository has no commit at HEAD to start from"), "make a first commit, or name a branch that has one")
	}
	return Start{Commit: Commit(tip), Branch: name}, err
}

// objectDirs lists the repository's object store and its alternates. They become
// mounts, and an earlier sandbox could write .git/objects, so a directory that is
// not some repository's object store is refused.
func (r *Repo) objectDirs(ctx context.Context) ([]string, error) {
	out, err := r.git(ctx, "count-objects", "--verbose")
	if err != nil {
		return nil, err
	}
	dirs := []string{filepath.Join(r.GitDir, "objects")}
	for line := range strings.SplitSeq(out, "\n") {
		if dir, ok := strings.CutPrefix(line, "alternate: "); ok {
			if plain, err := strconv.Unquote(dir); err == nil {
				dir = plain
			}
			dirs = append(dirs, dir)
		}
	}
	for i, dir := range dirs {
		if dirs[i], err = filepath.EvalSymlinks(dir); err != nil {
			return nil, err
		}
		if _, err := os.Lstat(filepath.Join(dirs[i], "..", "HEAD")); err != nil || filepath.Base(dirs[i]) != "objects" {
			return nil, hint.With(fmt.Errorf("the repository takes objects from %q, which is no repository's objects folder", dirs[i]),
				"check objects/info/alternates in its git folder")
		}
	}
	return dirs, nil
}

// checkoutNotices describes what a checkout of commit will lack. It first
// fetches the LFS data that it can.
func (r *Repo) checkoutNotices(ctx context.Context, commit Commit) (notices []string, err error) {
	if _, err := r.git(ctx, "grep", "--quiet", "--fixed-strings", "--no-textconv", "--no-recurse-submodules", "-e", "[submodule", string(commit), "--", ".gitmodules"); err == nil {
		notices = append(notices, "submodules are not checked out: their folders start empty")
	} else if !isExit1(err) {
		return nil, err
	}
	filters, err := r.Filters(ctx, commit)
	if err != nil {
		return nil, err
	}
	if filters.LFS() {
		notices = append(notices, r.missingLFS(ctx, commit)...)
	}
	return append(notices, filters.notices()...), nil
}
