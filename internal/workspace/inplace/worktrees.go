package inplace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/snapshot"
	"sbx/internal/snapshot/history"
	"sbx/internal/text/lazy"
)

// A WorkTree is one that a run made outside the project.
type WorkTree struct {
	Path string // as the command named it
	Head string // "branch NAME" or "commit NAME"

	NewBranch string // made for the commits of a detached HEAD

	// Real says that the host has it at Path, through --write. Git has been made to
	// forget any other, so that its branch is not "already checked out".
	Real  bool
	Files string // where the host has the files of another, if anywhere
}

// releaseWorkTrees finds the new work trees outside the project.
func (p *Project) releaseWorkTrees(ctx context.Context) (found []WorkTree) {
	old := p.before
	if !p.run.Baseline.IsZero() { // that run may have left its work trees to this one
		if baseline, err := p.store.Load(p.run.Baseline); err == nil {
			old = baseline
		}
	}
	for _, root := range p.before.Roots() {
		gitDir := root
		if root == p.run.Project && !history.IsRepository(p.before.Find(root)) {
			gitDir += "/.git"
		}
		list := gitDir + "/worktrees"
		if r, err := fstree.Resolve(list); err != nil || !r.IsDir() || len(r.Links) > 0 {
			continue
		}
		entries, _ := os.ReadDir(list) // git cannot read it either
		for _, entry := range entries {
			if dir := list + "/" + entry.Name(); entry.IsDir() && old.Find(dir) == nil && !p.mayBeInUse(dir) {
				if w, ok := p.releaseWorkTree(ctx, dir); ok {
					found = append(found, w)
				}
			}
		}
	}
	return found
}

// mayBeInUse reports whether another run, which is still going on, may have made the
// work tree whose git directory is dir.
func (p *Project) mayBeInUse(dir string) bool {
	others, err := p.store.Unfinished()
	made, _ := fstree.Lstat(dir + "/gitdir")
	return err != nil || slices.ContainsFunc(others, func(r snapshot.Record) bool {
		return r.Dir != p.run.Dir && r.Began.UnixNano() <= made.Changed && r.IsLive()
	})
}

// releaseWorkTree looks at the work tree whose git directory is dir.
func (p *Project) releaseWorkTree(ctx context.Context, dir string) (w WorkTree, outside bool) {
	read := func(name string) string {
		text, _ := git.HostFiles{}.ReadFile(dir + "/" + name)
		return strings.TrimSpace(string(text))
	}
	pointer := read("gitdir")
	if !filepath.IsAbs(pointer) {
		pointer = filepath.Join(dir, pointer)
	}
	head := read("HEAD")
	w = WorkTree{Path: filepath.Dir(pointer), Head: "commit " + head}
	if branch, ok := strings.CutPrefix(head, "ref: refs/heads/"); ok {
		w.Head = "branch " + branch
	}
	if filepath.Base(pointer) != ".git" || fstree.Within(w.Path, p.run.Project) {
		return w, false
	}
	if _, err := os.Lstat(pointer); !errors.Is(err, fs.ErrNotExist) {
		w.Real = true
		return w, fstree.WithinAny(w.Path, p.run.Outside) // or else the user has made it meanwhile
	}
	if name, ok := strings.CutPrefix(w.Path, p.run.Home+"/"); ok {
		if _, err := os.Lstat(filepath.Join(p.run.HomeDir, name)); err == nil {
			w.Files = filepath.Join(p.run.HomeDir, name)
		}
	}
	if gitDir, _ := history.CommonDir(dir); commitName().MatchString(head) && !p.wasReachable(ctx, gitDir, head) {
		w.NewBranch = "sbx-" + p.run.Run + "-" + head[:8]
		if err := makeBranch(gitDir, w.NewBranch, head); err != nil {
			p.host.noticef("git still lists the work tree %s, since no branch can be made for its commit %s: %v", w.Path, head, err)
			return w, false
		}
	}
	if err := fstree.Remove(dir); err != nil {
		p.host.noticef("cannot make git forget the work tree %s: %v", w.Path, err)
	}
	_ = os.Remove(filepath.Dir(dir)) // if it is empty, as git does
	return w, true
}

var commitName = lazy.Regexp(`^[0-9a-f]{40,64}$`)

// wasReachable reports whether a ref from before the run leads to commit. In doubt, none does.
func (p *Project) wasReachable(ctx context.Context, gitDir, commit string) bool {
	r, err := history.Snapshot{Store: p.store, Tree: p.before}.OpenCurrent(gitDir) // the old refs, with today's objects
	if err != nil {
		return false
	}
	defer r.Close()
	old, _ := r.Refs(ctx)
	n, err := r.Count(ctx, commit, old)
	return err == nil && n == 0
}

// makeBranch runs no git and follows no link, since the command could write gitDir.
func makeBranch(gitDir, name, commit string) error {
	heads, err := fstree.OpenReal(gitDir + "/refs/heads")
	if err != nil {
		return err
	}
	defer heads.Close()
	if text, _ := (git.HostFiles{}).ReadFile(gitDir + "/refs/heads/" + name); string(text) == commit+"\n" {
		return nil // for another work tree, or by an sbx that was killed
	}
	fd, err := unix.Openat(heads.Fd(), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o666)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), name)
	if _, err = f.WriteString(commit + "\n"); err != nil {
		_ = unix.Unlinkat(heads.Fd(), name, 0) // git fails on an empty ref
	}
	return errors.Join(err, f.Close())
}
