package toolconfig

import (
	"path/filepath"
	"slices"
	"strings"
)

// A Root is a directory of what a tool has installed.
type Root struct {
	Path   string // on the host
	Inside string // where the tool looks for it, without the variables that moved it
}

// Roots returns where tools keep what they install. Most of them do not exist.
func Roots(home string, environ map[string]string) (roots []Root) {
	for _, t := range tools {
		for _, path := range t.roots {
			roots = append(roots, Root{locate(home, environ, path, t.movedRoots[path]), filepath.Join(home, path)})
		}
	}
	return roots
}

// baseDirs are the directories of the home that a variable can move.
var baseDirs = map[string]string{".config/": "XDG_CONFIG_HOME", ".local/share/": "XDG_DATA_HOME"}

// locate returns where the host has what is usually at path in the home. Each of
// moved is "$VARIABLE" or "$VARIABLE/NAME", and counts if the variable is set.
func locate(home string, environ map[string]string, path string, moved ...string) string {
	for base, variable := range baseDirs {
		if rest, ok := strings.CutPrefix(path, base); ok {
			moved = append(slices.Clip(moved), "$"+variable+"/"+rest)
		}
	}
	for _, place := range moved {
		variable, rest, _ := strings.Cut(strings.TrimPrefix(place, "$"), "/")
		if filepath.IsAbs(environ[variable]) {
			return filepath.Join(environ[variable], rest)
		}
	}
	return filepath.Join(home, path)
}

// RootVariables returns the variables that name such a directory.
func RootVariables() (names []string) {
	for _, t := range tools {
		names = append(names, t.rootVars...)
	}
	return names
}

// IsInstallDir reports whether a path below the home receives the programs that a user installs.
func IsInstallDir(path string) bool {
	return slices.ContainsFunc(tools, func(t tool) bool { return t.installTo == path && path != "" })
}

// Caches returns the directories below the home in which tools keep what they have fetched or built.
func Caches() []string {
	caches := []string{".cache"}
	for _, t := range tools {
		caches = append(caches, t.caches...)
	}
	return caches
}
