package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/plan"
)

// below returns path relative to dir, if it is dir or lies in it.
func below(dir, path string) (string, bool) {
	rel, err := filepath.Rel(dir, path)
	return rel, err == nil && filepath.IsLocal(rel)
}

// realPath follows every link in path, as far as path exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

func (s *Store) holdsHome(dir string) bool { return fstree.Within(realPath(s.paths.Home), dir) }

// resolve follows only the links that no sandbox can have planted: those in a
// directory that cannot be a project, or that is another user's and read-only.
func (s *Store) resolve(path string) (string, error) {
	resolved, err := fstree.Resolve(path)
	for _, link := range resolved.Links {
		if dir := filepath.Dir(link.Path); !s.holdsHome(dir) && mayWrite(dir) {
			return "", hint.With(fmt.Errorf("the root %s leads through the link %s, which a sandbox could have made", path, link.Path),
				"name the folder by its real path")
		}
	}
	if err != nil {
		return "", errCannotOpen(path, err)
	}
	return resolved.Path, nil
}

func mayWrite(dir string) bool {
	var stat unix.Stat_t
	return unix.Stat(dir, &stat) != nil || int(stat.Uid) == os.Getuid() || unix.Access(dir, unix.W_OK) == nil
}

// locate returns the real paths of the root that a plan names, and of its origin's
// root.
func (s *Store) locate(named string, o Origin) (root, originRoot string, err error) {
	if originRoot = o.Root; o.Root != "" && !o.sandboxed() {
		originRoot = realPath(o.Root) // the user's working directory, so its links are trusted
	}
	root = s.paths.Expand(named)
	if !filepath.IsAbs(root) {
		if originRoot == "" {
			return "", "", hint.With(fmt.Errorf("the root %q is not a full path", named), `start it with "/" or "~/"`)
		}
		root = filepath.Join(originRoot, root)
	} else if rel, ok := below(o.Root, root); ok {
		root = filepath.Join(originRoot, rel)
	}
	if root = filepath.Clean(root); o.sandboxed() && root != originRoot {
		return root, originRoot, nil // allow refuses it, and reveals nothing about that path
	}
	if o.Root == "" && !s.listed(root) {
		return "", "", notListed(root) // before resolve can reveal anything
	}
	root, err = s.resolve(root)
	return root, originRoot, err
}

// allow returns the directory by which the user has allowed root.
func (s *Store) allow(root string, o Origin) (string, error) {
	if o.sandboxed() {
		if root != o.Root {
			return "", hint.With(fmt.Errorf("the root %s is not allowed: this %s is bound to %s", root, o.Kind, o.Root), `write "root": "."`)
		}
		return root, nil
	}
	var unusable error
	for _, listed := range s.settings.Plan.Roots {
		dir, err := s.resolve(s.paths.Expand(listed))
		if err == nil && fstree.Within(root, dir) {
			return dir, nil
		} else if err != nil && fstree.Within(root, realPath(s.paths.Expand(listed))) {
			unusable = fmt.Errorf("%s: %w", s.paths.File(), err)
		}
	}
	if o.Root == "" {
		return "", cmp.Or(unusable, notListed(root))
	}
	why := "it is not in the working directory, or among the roots in the settings"
	if fstree.Within(root, o.Root) {
		if !s.holdsHome(o.Root) { // where cron starts
			return o.Root, nil
		}
		why = "your home folder, or one above it, does not count as a working directory"
	}
	return "", cmp.Or(unusable, hint.With(fmt.Errorf("the root %s is not allowed: %s", root, why),
		"submit the plan from the folder that it is for, or add that to `roots` below [plan] in "+s.paths.File()))
}

// listed reports whether the name root lies in one of the settings' roots, as
// that is written or by its real path.
func (s *Store) listed(root string) bool {
	return slices.ContainsFunc(s.settings.Plan.Roots, func(dir string) bool {
		dir = s.paths.Expand(dir)
		return fstree.Within(root, filepath.Clean(dir)) || fstree.Within(root, realPath(dir))
	})
}

func notListed(root string) error {
	return hint.With(fmt.Errorf("the root %s is not allowed: it is not among the roots in the settings", root),
		"add it to `roots` below [plan] in config.toml, on the machine that runs sbx serve")
}

// openRoot opens a real path, and fails if a link has come into it since.
func openRoot(path string) (*os.Root, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, errCannotOpen(path, err)
	}
	opened, openedErr := root.Stat(".")
	named, namedErr := os.Lstat(path)
	if openedErr != nil || namedErr != nil || !os.SameFile(opened, named) || realPath(path) != path {
		root.Close()
		return nil, hint.With(fmt.Errorf("the root %s now leads through a link", path), "put the folder back, or make the plan again")
	}
	return root, nil
}

func errCannotOpen(root string, err error) error {
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		err = named.Err
	}
	return fmt.Errorf("cannot open the root %s: %w", root, err)
}

// asProblems makes err a fault of the plan as a whole.
func asProblems(err error) plan.Problems {
	return plan.Problems{{Cause: err.Error(), Hint: hint.Of(err)}}
}
