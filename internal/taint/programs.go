package taint

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/text/environ"
)

// An active virtual environment puts a project's folder first in PATH, and a sandbox can add any program there.

// CleanPath returns env without such folders in its PATH.
func (h History) CleanPath(env []string) []string {
	dirs := filepath.SplitList(environ.Get(env, "PATH"))
	clean := slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return !filepath.IsAbs(dir) || h.Steered(dir) })
	if len(clean) == len(dirs) {
		return env
	} else if len(clean) == 0 {
		clean = []string{"/nonexistent"} // an empty PATH means the working directory
	}
	return append(slices.Clone(env), "PATH="+strings.Join(clean, ":"))
}

// LookPath is [exec.LookPath] in searchPath, but passes over each program that a sandbox could have put there.
func (h History) LookPath(name, searchPath string) (string, error) {
	for _, dir := range filepath.SplitList(searchPath) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(path) && !h.Steered(path) {
			return path, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}
