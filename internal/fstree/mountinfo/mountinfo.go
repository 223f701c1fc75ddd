// Package mountinfo reads the mount table, to tell what paths alone do not: where
// a tree holds other file systems, and which paths show the same files.
package mountinfo

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
)

// A Table is the calling process's mounts. The paths given to it are absolute
// and free of symlinks.
type Table []mount

type mount struct {
	id    string
	point string
	extent
}

// An extent is a subtree of one file system.
type extent struct{ device, root string }

// Below returns the mount points inside dir.
func (t Table) Below(dir string) []string {
	var points []string
	for _, m := range t {
		if m.point != dir && fstree.Within(m.point, dir) {
			points = append(points, m.point)
		}
	}
	return points
}

// Overlap reports whether some file is at or below both a and b, hard links aside.
func (t Table) Overlap(a, b string) (bool, error) {
	first, err := t.extents(a)
	if err != nil {
		return false, err
	}
	second, err := t.extents(b)
	return slices.ContainsFunc(first, func(e extent) bool { return slices.ContainsFunc(second, e.overlaps) }), err
}

func (t Table) extents(path string) ([]extent, error) {
	id, err := mountID(path)
	if err != nil {
		return nil, fmt.Errorf("cannot tell which mount holds %s: %w", path, err)
	}
	var found []extent
	for _, m := range t {
		switch {
		case m.id == id:
			found = append(found, extent{m.device, filepath.Join(m.root, strings.TrimPrefix(path, m.point))})
		case m.point != path && fstree.Within(m.point, path):
			found = append(found, m.extent)
		}
	}
	return found, nil
}

func (e extent) overlaps(other extent) bool {
	return e.device == other.device && (fstree.Within(e.root, other.root) || fstree.Within(other.root, e.root))
}
