package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ProjectAt returns which of projects, all real paths, a user in dir is working
// in: the nearest at or above dir, within dir's repository. It is "" for none.
//
// Cron starts in the home directory, which is no project. There and above, the
// result is the only project if there is just one.
func (p Paths) ProjectAt(dir string, projects []string) string {
	if dir = RealPath(dir); p.HoldsHome(dir) {
		if only := slices.Compact(slices.Clone(projects)); len(only) == 1 {
			return only[0]
		}
	}
	for ; !p.HoldsHome(dir); dir = filepath.Dir(dir) {
		if slices.Contains(projects, dir) {
			return dir
		} else if isWorkTree(dir) {
			break
		}
	}
	return ""
}

// InProject returns the items of the project that dir is in, in their order.
func InProject[T any](p Paths, dir string, items []T, projectOf func(T) string) (own []T) {
	projects := make([]string, len(items))
	for i, item := range items {
		projects[i] = projectOf(item)
	}
	project := p.ProjectAt(dir, projects)
	for i, item := range items {
		if project != "" && projects[i] == project {
			own = append(own, item)
		}
	}
	return own
}

// WorkTreeAt returns the top of the repository that dir is in, or else dir.
func (p Paths) WorkTreeAt(dir string) string {
	dir = RealPath(dir)
	for top := dir; !p.HoldsHome(top); top = filepath.Dir(top) {
		if isWorkTree(top) {
			return top
		}
	}
	return dir
}

// HoldsHome reports whether the real path dir is the home directory or one above it.
func (p Paths) HoldsHome(dir string) bool {
	return dir == filepath.Dir(dir) || strings.HasPrefix(RealPath(p.Home)+"/", dir+"/")
}

// RealPath returns dir as an absolute path, and without links if it exists.
func RealPath(dir string) string {
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return dir
}

func isWorkTree(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}
