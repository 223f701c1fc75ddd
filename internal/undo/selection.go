package undo

import (
	"fmt"
	"path/filepath"
	"slices"

	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
)

// A Selection is some full paths, with all that is in them. The empty one is everything.
type Selection []string

// Select returns the Selection of paths as a user has typed them.
func (r *Run) Select(typed []string) (Selection, error) {
	var s Selection
	for _, name := range typed {
		path := name
		if !filepath.IsAbs(path) {
			path = filepath.Join(config.RealPath("."), path)
		}
		// It may be gone, or be a link itself.
		if path = filepath.Clean(path); !r.knows(path) {
			dir, _ := fstree.Resolve(filepath.Dir(path))
			path = filepath.Join(dir.Path, filepath.Base(path))
		}
		if !r.knows(path) {
			return nil, hint.With(fmt.Errorf("%q is neither a run, nor a path that run %s found or left in %s", name, r.Run, r.Project),
				fmt.Sprintf("`sbx runs` lists the runs, and `sbx diff --stat %s` the paths", r.Run))
		}
		s = append(s, path)
	}
	return s, nil
}

func (r *Run) knows(path string) bool { return r.Before.Find(path) != nil || r.After.Find(path) != nil }

func (s Selection) covers(path string) bool { return len(s) == 0 || fstree.WithinAny(path, s) }

// leadsTo reports whether a selected path lies below dir.
func (s Selection) leadsTo(dir string) bool {
	return slices.ContainsFunc(s, func(path string) bool { return fstree.Within(path, dir) })
}
