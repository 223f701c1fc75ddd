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

	// A .gradle with one of these is Gradle's user home, and holds the user's settings.
	gradleSettings = strings.Fields(`gradle.properties init.gradle init.gradle.kts init.d`)

	// `python -m venv .` puts these beside the user's own files.
	venvEntries = strings.Fields(`pyvenv.cfg bin lib lib64 include share etc man Scripts Lib Include CACHEDIR.TAG .gitignore .lock`)
)

// Rebuildable reports whether the entry at name is a cache or an installed
// dependency, which a tool can make again. It opens only that directory, so fsys may be one
// that a sandbox wrote.
func Rebuildable(fsys fs.FS, name string, entry fs.DirEntry) bool {
	if !entry.IsDir() {
		return matchesAny(rebuildableFiles, entry.Name())
	}
	entries, err := fs.ReadDir(fsys, name)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return err == nil && RebuildableDir(entry.Name(), names)
}

// RebuildableDir is Rebuildable for a directory that has been listed.
func RebuildableDir(name string, entries []string) bool {
	if slices.Contains(entries, "pyvenv.cfg") {
		return !slices.ContainsFunc(entries, func(entry string) bool { return !slices.Contains(venvEntries, entry) })
	}
	if name == ".gradle" {
		return !slices.ContainsFunc(entries, func(entry string) bool { return slices.Contains(gradleSettings, entry) })
	}
	return matchesAny(rebuildableDirs, name) || slices.ContainsFunc(entries, IsCacheMarker)
}

// IsCacheMarker reports whether an entry of that name marks its directory as rebuildable.
func IsCacheMarker(name string) bool {
	return name == "CACHEDIR.TAG" || name == "pyvenv.cfg" || name == "conda-meta"
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(pattern, name)
		return ok
	})
}
