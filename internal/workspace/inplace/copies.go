package inplace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/agent"
	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
	"sbx/internal/snapshot"
)

// The user's editor, agent and git may obey a protected directory at any moment, so
// the command gets a private copy of it. That cannot be done for a single file, since
// git could not unlink a mount point.

func (p *Project) copiesDir() string { return filepath.Join(p.run.Dir, "copies") }

func (p *Project) copyOf(dir string) string {
	return filepath.Join(p.copiesDir(), strconv.Itoa(slices.Index(p.run.Copied, dir)))
}

// makeCopies adds to readOnly what the copies lack.
func (p *Project) makeCopies(ctx context.Context, readOnly *[]string) (copies []sandbox.Copy, err error) {
	p.run.Copied = slices.DeleteFunc(p.run.Copied, func(dir string) bool { return !p.before.Find(dir).IsDir() })
	workTrees := p.run.Project + "/" + agent.WorkTrees
	if fstree.WithinAny(workTrees, p.run.Copied) && p.before.Find(workTrees).IsDir() {
		p.run.Direct = []string{workTrees}
		copies = append(copies, sandbox.Copy{Path: workTrees, Dir: workTrees})
	}
	for _, dir := range p.run.Copied {
		var hidden []string
		for path, e := range p.before.Find(dir).Below(dir) {
			if path == workTrees || e.Skipped != 0 && !fstree.Within(path, workTrees) {
				hidden = append(hidden, path[len(dir)+1:])
				if e.Skipped == snapshot.Rebuildable || e.Skipped == snapshot.Special {
					*readOnly = append(*readOnly, path)
				}
			}
		}
		if err := p.makeCopy(ctx, dir, hidden); err != nil {
			return nil, fmt.Errorf("copy %s: %w", dir, err)
		}
		copies = append(copies, sandbox.Copy{Path: dir, Dir: p.copyOf(dir)})
	}
	return copies, nil
}

// markerDir is an ignored directory in the copy of an untracked one. With it there,
// `git stash -u` and `git clean` do not try to remove the mount point, and fail.
const markerDir = ".sbx-private-copy"

func (p *Project) makeCopy(ctx context.Context, dir string, hidden []string) error {
	to := p.copyOf(dir)
	err := os.MkdirAll(to, 0o700)
	if _, _, inGit := git.FindWorkTree(git.HostFiles{}, dir); inGit && !p.index.tracksBelow(dir) && p.before.Find(dir+"/"+markerDir) == nil {
		err = errors.Join(err, os.Mkdir(to+"/"+markerDir, 0o700), os.WriteFile(to+"/"+markerDir+"/.gitignore", []byte("*\n"), 0o600))
	}
	if err != nil {
		return err
	}
	m, err := newMirror(ctx, dir, to, hidden)
	if err == nil {
		p.mirrors = append(p.mirrors, m)
	}
	return err
}

// closeCopies makes the copies ready to be read.
func (p *Project) closeCopies(ctx context.Context) (err error) {
	for i, dir := range p.run.Copied {
		if slices.Contains(p.run.Direct, dir) {
			continue
		}
		private := p.copyOf(dir)
		if info, statErr := fstree.Lstat(private); statErr == nil && p.before.Find(dir+"/"+markerDir) == nil {
			err = errors.Join(err, os.Chmod(private, 0o700), fstree.Remove(private+"/"+markerDir), os.Chmod(private, info.Mode))
		}
		// If the user removes the real directory, its mount goes too, and the command then writes in place.
		info, statErr := fstree.Lstat(dir)
		mirrored := i < len(p.mirrors)
		if statErr == nil && info.ID.Inode == p.before.Find(dir).Inode && (!mirrored || info.ID == p.mirrors[i].id) {
			continue
		}
		p.run.Direct = append(p.run.Direct, dir)
		if !mirrored || p.mirrors[i].holdsWork(ctx) {
			kept := filepath.Join(store.LeftOutDir(p.host.Paths), filepath.Base(p.run.Dir)+"-"+filepath.Base(private))
			if err = errors.Join(err, os.MkdirAll(filepath.Dir(kept), 0o700), os.Rename(private, kept)); err == nil {
				p.host.noticef("%s was replaced during the run; what the command had there until then is kept in %s", p.name(dir), kept)
			}
		}
	}
	return errors.Join(err, p.moveAgentWorkTrees())
}

// withoutUserChanges takes out of left what the mirrors have put in the copies.
func (p *Project) withoutUserChanges(left *snapshot.Tree) *snapshot.Tree {
	if !slices.ContainsFunc(p.mirrors, func(m *mirror) bool { return len(m.fromUser) > 0 }) {
		return left
	}
	return left.Patch(left, p.before, func(c snapshot.Change, _ *snapshot.Entry) bool {
		madeForThem := c.After == nil && c.Before.IsDir() && len(c.Before.Children) > 0 // it stays while any entry does
		return p.inCopy(c.Path) && (madeForThem || slices.ContainsFunc(p.mirrors, func(m *mirror) bool { return m.isFromUser(c.Path) }))
	})
}

// sources returns where the command's view of each path is, as in snapshot.Request.
func (p *Project) sources() map[string]string {
	sources := map[string]string{}
	for _, dir := range p.run.Copied {
		sources[dir] = p.copyOf(dir)
	}
	for _, dir := range p.run.Direct {
		sources[dir] = dir
	}
	return sources
}

// inCopy reports whether the command's changes to path went to a private copy.
func (p *Project) inCopy(path string) bool {
	return fstree.WithinAny(path, p.run.Copied) && !fstree.WithinAny(path, p.run.Direct)
}

func inAgentWorkTree(path string) bool { return strings.Contains(path, "/"+agent.WorkTrees+"/") }

// moveAgentWorkTrees moves the project's first work trees out of the private copy.
// Where a rename cannot, they come back like any other change, less their caches.
func (p *Project) moveAgentWorkTrees() error {
	settings, name := filepath.Split(p.run.Project + "/" + agent.WorkTrees)
	settings = filepath.Clean(settings)
	if !slices.Contains(p.run.Copied, settings) || fstree.WithinAny(settings+"/"+name, p.run.Direct) {
		return nil
	}
	from, to := filepath.Join(p.copyOf(settings), name), filepath.Join(settings, name)
	if moved := isRealDir(from) && isRealDir(settings) && unix.Rename(from, to) == nil; !moved {
		return nil
	}
	p.run.Direct = append(p.run.Direct, to)
	if err := os.Mkdir(from, 0o700); !errors.Is(err, fs.ErrExist) && err != nil {
		return err
	}
	return p.run.Save()
}

func isRealDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}
