package fstree

import (
	"slices"
	"strings"
)

// Within reports whether path is dir or lies below it. Both must be clean, and
// both absolute or both relative. It compares only the text, so an empty dir acts as "/".
func Within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// WithinAny reports whether path is one of dirs, or lies below one.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// Outermost returns the shallowest of dirs that holds path, or "".
func Outermost(path string, dirs []string) string {
	outer := ""
	for _, dir := range dirs {
		if Within(path, dir) && (outer == "" || len(dir) < len(outer)) {
			outer = dir
		}
	}
	return outer
}
