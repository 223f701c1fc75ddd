package protect

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// Sweep sets aside every path that exists against its policy.
func Sweep(paths []Path) (changes []Change, err error) {
	for _, p := range paths {
		if p.Policy == Report {
			continue
		}
		path := p.full()
		switch suffix, moveErr := p.setAside(); {
		case moveErr != nil:
			err = errors.Join(err, fmt.Errorf("cannot set %s aside: %w", path, moveErr))
		case suffix != "":
			changes = append(changes, Change{path, SetAside, path + suffix})
		}
	}
	return changes, err
}

// setAside returns the suffix that it gave p, or "" if p does not exist.
func (p Path) setAside() (string, error) {
	root, err := os.OpenRoot(p.Root)
	if errors.Is(err, fs.ErrPermission) {
		restoreAccess(os.Stat, os.Chmod, p.Root)
		root, err = os.OpenRoot(p.Root)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer root.Close()
	suffix := ".set-aside"
	for range 10 {
		var info fs.FileInfo
		switch info, err = root.Lstat(p.Name); {
		case errors.Is(err, fs.ErrPermission):
		case err != nil, p.Policy == EvictFile && info.IsDir():
			return "", nil // an error means that it is not there, or not below the root
		default:
			if err = root.Rename(p.Name, p.Name+suffix); err == nil {
				return suffix, nil
			}
		}
		// The sandbox owns the directories, and may have removed their permissions or taken the name.
		for i, c := range p.Name {
			if c == '/' {
				restoreAccess(root.Stat, root.Chmod, p.Name[:i])
			}
		}
		restoreAccess(root.Stat, root.Chmod, ".")
		if !errors.Is(err, fs.ErrPermission) {
			suffix = ".set-aside-" + strings.ToLower(rand.Text()[:8]) // which the sandbox cannot guess
		}
	}
	return "", err
}

// restoreAccess gives the owner full access to dir.
func restoreAccess(stat func(string) (fs.FileInfo, error), chmod func(string, fs.FileMode) error, dir string) {
	if info, err := stat(dir); err == nil && info.IsDir() && info.Mode()&0o700 != 0o700 {
		_ = chmod(dir, info.Mode()|0o700) // if this fails, so does the next attempt
	}
}
