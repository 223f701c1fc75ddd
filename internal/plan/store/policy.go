package store

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/plan"
)

// policy returns what r may do under today's settings. Its root lies in allowed.
func (s *Store) policy(r Record, allowed string) (plan.Policy, error) {
	hidden := append(s.ownFiles(), joined(r.Origin.Root, r.Origin.Hidden)...)
	protected := joined(r.Origin.Root, r.Origin.Protected)
	holdsRoot := func(path string) bool { return fstree.Within(r.Root, path) }
	if !r.Origin.sandboxed() && !slices.ContainsFunc(hidden, holdsRoot) { // a run has put these paths in the origin
		for _, dir := range slices.Compact(append(repositoriesBetween(allowed, r.Root), allowed, r.Root)) {
			if s.holdsHome(dir) {
				continue // it cannot be a project
			}
			project, err := s.describe(s.paths, dir)
			if err != nil {
				return plan.Policy{}, err
			}
			hidden = append(hidden, joined(dir, project.Hidden)...)
			protected = append(protected, joined(dir, project.Protected)...)
		}
	}

	// A root inside such a path would hide its name from the dry run.
	inner, _ := below(allowed, r.Root)
	if slices.ContainsFunc(slices.Concat(hidden, protected), holdsRoot) || plan.IsProtected(inner) || plan.InGit(r.Root[1:]) || inBareHooks(r.Root) {
		return plan.Policy{}, hint.With(fmt.Errorf("the root %s is a protected path, or lies in one", r.Root),
			"no plan may change sbx's own files, or what would run code on the host")
	}
	caps := s.settings.Plan.Caps
	return plan.Policy{
		Caps:           plan.Totals{Operations: caps.Operations, Deletions: caps.Deletions, Bytes: caps.Bytes},
		KeepTopFolders: s.settings.Plan.KeepTopFolders,
		Hidden:         relative(r.Root, hidden),
		Protected:      relative(r.Root, protected),
	}, nil
}

// programOutside returns a test for a program beyond root that any user may read
// and run. A link to one reveals no private file, and none of sbx's own.
func (s *Store) programOutside(root string) func(target string) bool {
	// What a path in /proc or /dev leads to depends on who asks.
	excluded := append(s.ownFiles(), root, "/proc", "/dev")
	return func(target string) bool {
		resolved := realPath(target)
		info, err := os.Stat(resolved)
		return err == nil && info.Mode().IsRegular() && info.Mode()&0o005 == 0o005 && target == filepath.Clean(target) &&
			!fstree.WithinAny(target, excluded) && !fstree.WithinAny(resolved, excluded)
	}
}

// ownFiles returns the paths that configure sbx or hold secrets. Where one is a
// link, both the link and its target count.
func (s *Store) ownFiles() (paths []string) {
	named := append(s.settings.SecretFiles(s.paths.Home), s.paths.Config, s.paths.State, s.paths.File(), s.paths.Lists())
	lists, _ := os.ReadDir(s.paths.Lists()) // there need be none
	for _, list := range lists {
		named = append(named, filepath.Join(s.paths.Lists(), list.Name()))
	}
	for _, path := range named {
		for dir := path; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			rest, _ := below(dir, path)
			paths = append(paths, filepath.Join(realPath(dir), rest))
		}
	}
	return paths
}

func joined(dir string, paths []string) (full []string) {
	for _, path := range paths {
		full = append(full, filepath.Join(dir, path))
	}
	return full
}

// relative returns those of paths that lie in root, relative to it.
func relative(root string, paths []string) (inside []string) {
	for _, path := range paths {
		if rel, ok := below(root, path); ok {
			inside = append(inside, rel)
		}
	}
	slices.Sort(inside)
	return slices.Compact(inside)
}
