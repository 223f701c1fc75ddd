package fstree

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Names such as build and dist are not here: they may hold the only result.
var (
	rebuildableDirs = strings.Fields(`node_modules bower_components .pnpm-store .next .nuxt .svelte-kit .turbo .parcel-cache
		__pycache__ *.egg-info .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .gradle .dart_tool .zig-cache`)
	rebuildableFiles = strings.Fields(`*.pyc *.tsbuildinfo .eslintcache .DS_Store`)

	// These are at the top of a tagged cache, a virtual environment and a conda environment.
	rebuildableMarkers = []string{"CACHEDIR.TAG", "pyvenv.cfg", "conda-meta/history"}
)

// Rebuildable reports whether the entry at name is a cache or an installed
// dependency, which a tool can make again. It opens no file, so fsys may be one
// that a sandbox wrote.
func Rebuildable(fsys fs.FS, name string, entry fs.DirEntry) bool {
	matches := func(pattern string) bool {
		ok, _ := path.Match(pattern, entry.Name())
		return ok
	}
	if !entry.IsDir() {
		return slices.ContainsFunc(rebuildableFiles, matches)
	}
	return slices.ContainsFunc(rebuildableDirs, matches) || slices.ContainsFunc(rebuildableMarkers, func(marker string) bool {
		info, err := fs.Lstat(fsys, path.Join(name, marker))
		return err == nil && info.Mode().IsRegular()
	})
}
