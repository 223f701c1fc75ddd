package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"sbx/internal/fstree"
	"sbx/internal/hint"
)

// maxMatches bounds the mounts of one glob.
const maxMatches = 2000

func (a *Access) addHides() error {
	for _, pattern := range a.request.Profile.Hide {
		paths, err := matchGlob(a.absolute(pattern))
		if err != nil {
			return fmt.Errorf("--hide: %w", err)
		}
		for _, path := range paths {
			named := path == a.absolute(pattern)
			switch r, err := fstree.Resolve(path); {
			case !named && (err != nil || fstree.Within(a.project, r.Path)): // a link that a sandbox may have made
			case err != nil:
				return fmt.Errorf("--hide: %w", err)
			case r.Path == a.project:
				return hint.With(errors.New("--hide names the project itself"), "name a file or folder in it")
			default:
				if r.Info != nil && a.origin != nil && a.isReplaced(r.Path) {
					a.differencef("--hide: if %s was ever committed, git can still show it", r.Path)
				}
				a.hide(r.Path, r.Links...)
			}
		}
	}
	return nil
}

// matchGlob returns pattern itself, and the paths that it matches if it is a glob. The
// directories that exist at its start count by their names, whatever characters those have.
func matchGlob(pattern string) ([]string, error) {
	base, glob := filepath.Split(pattern)
	for _, err := os.Stat(base); err != nil && base != "/"; _, err = os.Stat(base) {
		base, _ = filepath.Split(strings.TrimSuffix(base, "/"))
		glob = pattern[len(base):]
	}
	paths := []string{pattern}
	if !strings.ContainsAny(glob, "*?[{") || !doublestar.ValidatePattern(glob) {
		return paths, nil
	}
	if _, err := os.Lstat(pattern); err != nil {
		paths = nil
	}
	err := fs.WalkDir(os.DirFS(base), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == "." || errors.Is(err, fs.ErrNotExist):
			return err
		case len(paths) > maxMatches:
			return hint.With(fmt.Errorf("%s matches more than %d paths", pattern, maxMatches), "hide the folders that hold them")
		case err != nil || doublestar.MatchUnvalidated(glob, name): // the command could make a directory readable again
			paths = append(paths, base+name)
		case strings.Contains(glob, "**") || strings.Count(name, "/") < strings.Count(glob, "/"):
			return nil
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return paths, err
}
