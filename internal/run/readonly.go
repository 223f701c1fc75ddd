package run

import (
	"slices"

	"sbx/launcher"
)

// makeReadOnly is for an agent that was told to change nothing. It covers the
// project, or what stands in for it, and its git folder. What --write names stays writable.
func (v *view) makeReadOnly(write []string) {
	var named []string
	for _, path := range write {
		if t, err := walk(v.absolute(path)); err == nil && t.path != v.project {
			named = append(named, t.path)
		}
	}
	for i, m := range v.mounts {
		if (m.Kind == launcher.Writable || m.Kind == launcher.Overlay) && !slices.Contains(named, m.Path) {
			v.mounts[i] = launcher.Mount{Kind: launcher.ReadOnly, Path: m.Path, Source: m.Source}
		}
	}
}
