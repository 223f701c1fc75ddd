package undo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/plan/store"
	"sbx/internal/snapshot"
)

// keepForced copies what force goes over to where it outlasts the plan's backups.
func (u *Undo) keepForced(ctx context.Context, plans *store.Store) (dir string, err error) {
	for _, path := range u.pathsToKeep() {
		if dir == "" {
			if dir, err = plans.NewKeptDir(); err != nil {
				return "", err
			}
		}
		name := strings.ReplaceAll(u.run.Name(path), "../", "")
		if err := copyEntry(ctx, filepath.Join(dir, name), path, u.now.Find(path)); err != nil {
			return "", errors.Join(fmt.Errorf("%s: %w", name, err), fstree.Remove(dir))
		}
	}
	return dir, nil
}

// pathsToKeep has, for a repository, all that is new in it: refs are of no use
// without their commits.
func (u *Undo) pathsToKeep() (paths []string) {
	repositories := map[string]bool{}
	for _, forced := range u.Forced {
		e := u.now.Find(forced.Path)
		if dir := u.gitDirOf(forced.Path); dir != "" {
			repositories[dir] = true
		} else if e != nil && e.Skipped != snapshot.Special && (!e.IsDir() || !u.run.Before.Find(forced.Path).IsDir()) {
			paths = append(paths, forced.Path)
		}
	}
	for _, c := range snapshot.Diff(u.run.Before, u.now.Tree) {
		if len(repositories) > 0 && c.After.IsFile() && !c.TimeOnly() && repositories[u.gitDirOf(c.Path)] {
			paths = append(paths, c.Path)
		}
	}
	return paths
}

// copyEntry copies e, which is at the path from.
func copyEntry(ctx context.Context, to, from string, e *snapshot.Entry) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	} else if e.IsLink() {
		return os.Symlink(e.Target, to)
	}
	if e.Mode.IsDir() {
		tree, err := new(fstree.Scanner).Scan(ctx, from)
		if err = errors.Join(err, os.Mkdir(to, 0o700)); err != nil {
			return err
		}
		return fstree.Copy(ctx, to, from, tree, fstree.CopyOptions{})
	}
	source, err := os.OpenFile(from, fstree.ReadFlags, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.Mode.Perm()|0o600)
	if err != nil {
		return err
	}
	return errors.Join(fstree.CopyFile(ctx, target, source), target.Close())
}
