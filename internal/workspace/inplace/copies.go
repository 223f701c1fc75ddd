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
		var scanner fstree.Scanner
		for path, e := range p.before.Find(dir).Below(dir) {
			if e.Skipped == 0 && path != workTrees || path != workTrees && fstree.Within(path, workTrees) {
				continue
			}
			scanner.Hidden = append(scanner.Hidden, path[len(dir)+1:])
			if e.Skipped == snapshot.Rebuildable || e.Skipped == snapshot.Special {
				*readOnly = append(*readOnly, path)
			}
		}
		tree, err := scanner.Scan(ctx, dir)
		if err == nil {
			err = os.MkdirAll(p.copyOf(dir), 0o700)
		}
		if err == nil {
			err = fstree.Copy(ctx, p.copyOf(dir), dir, tree, fstree.CopyOptions{})
		}
		if err != nil {
			return nil, fmt.Errorf("copy %s: %w", dir, err)
		}
		copies = append(copies, sandbox.Copy{Path: dir, Dir: p.copyOf(dir)})
	}
	return copies, nil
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
	if !slices.Contains(p.run.Copied, settings) || len(p.run.Direct) > 0 {
		return nil
	}
	from, to := filepath.Join(p.copyOf(settings), name), filepath.Join(settings, name)
	if moved := isRealDir(from) && isRealDir(settings) && unix.Rename(from, to) == nil; !moved {
		return nil
	}
	p.run.Direct = []string{to}
	if err := os.Mkdir(from, 0o700); !errors.Is(err, fs.ErrExist) && err != nil {
		return err
	}
	return p.run.Save()
}

func isRealDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}
