// Package rebuildable tells caches and installed dependencies from work.
package rebuildable

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Names such as build and dist are not here: they may hold the only result.
var (
	folders = strings.Fields(`node_modules bower_components .pnpm-store .next .nuxt .svelte-kit .turbo .parcel-cache
		__pycache__ *.egg-info .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .gradle .dart_tool .zig-cache`)
	files = strings.Fields(`*.pyc *.tsbuildinfo .eslintcache .DS_Store`)

	// markers are found at the top of a tagged cache, a virtual environment and a conda environment.
	markers = []string{"CACHEDIR.TAG", "pyvenv.cfg", "conda-meta/history"}
)

// Is reports whether a tool can make the entry at name again, with all below it.
// It opens no file, so fsys may be one that a sandbox wrote.
func Is(fsys fs.FS, name string, entry fs.DirEntry) bool {
	matches := func(pattern string) bool {
		ok, _ := path.Match(pattern, entry.Name())
		return ok
	}
	if !entry.IsDir() {
		return slices.ContainsFunc(files, matches)
	}
	return slices.ContainsFunc(folders, matches) || slices.ContainsFunc(markers, func(marker string) bool {
		info, err := fs.Lstat(fsys, path.Join(name, marker))
		return err == nil && info.Mode().IsRegular()
	})
}
