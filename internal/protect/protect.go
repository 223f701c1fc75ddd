// Package protect watches the paths from which the host runs code. Mounts make
// those that exist read-only; this package covers those that do not exist yet,
// and reports what changed.
//
// Every path is opened below its root, so no symlink leads it out of there.
package protect

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A Path is a protected path. Journal records store it, so its tags must not change.
type Path struct {
	Root   string `json:"Root"` // a directory that the sandbox can write
	Name   string `json:"Name"` // relative to Root
	Policy Policy `json:"Policy"`
}

// A Policy says what is done when a path appears.
type Policy string

// The policies.
const (
	Report    Policy = "report"
	Evict     Policy = "evict"      // it is renamed, because git would obey it unasked
	EvictFile Policy = "evict-file" // so is anything but a folder, whose content is not compared
)

// A Change is something that happened to a protected path.
type Change struct {
	Path    string
	Kind    Kind
	MovedTo string // for SetAside
}

// A Kind of change.
type Kind string

// The kinds of change.
const (
	Created  Kind = "created"
	Changed  Kind = "changed"
	Removed  Kind = "removed"
	SetAside Kind = "set-aside"
)

// maxEntries bounds how much of one protected folder is compared.
const maxEntries = 1000

// A Snapshot holds a stamp for each file at or below some paths.
type Snapshot map[string]string

// Take returns the present state of paths.
func Take(paths []Path) Snapshot {
	names := map[string][]string{} // by root
	for _, p := range paths {
		if p.Policy != EvictFile {
			names[p.Root] = append(names[p.Root], p.Name)
		}
	}
	s := Snapshot{}
	for dir := range names {
		root, err := os.OpenRoot(dir)
		if err != nil {
			continue
		}
		slices.Sort(names[dir])
		for _, name := range slices.Compact(names[dir]) {
			s.add(root, name)
		}
		_ = root.Close()
	}
	return s
}

// add goes breadth first, so that the limit cuts off what is deep.
func (s Snapshot) add(root *os.Root, name string) {
	queue := []string{name}
	for i := 0; i < len(queue); i++ {
		path := filepath.Join(root.Name(), queue[i])
		if strings.HasSuffix(path, ".sample") { // git runs no such hook
			continue
		}
		info, err := root.Lstat(queue[i])
		switch {
		case errors.Is(err, fs.ErrPermission):
			s[path] = "closed"
		case err != nil:
		case info.IsDir():
			s[path] = folderStamp
			queue = append(queue, children(root, queue[i], maxEntries-len(queue))...)
		default:
			s[path] = stamp(info)
		}
	}
}

const folderStamp = "folder"

func children(root *os.Root, name string, limit int) []string {
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(10 * maxEntries)
	slices.Sort(names)
	names = names[:min(len(names), limit)]
	for i := range names {
		names[i] = filepath.Join(name, names[i])
	}
	return names
}

// maxNamed is how many changes in one folder are named one by one, so that a
// flood of them cannot bury another.
const maxNamed = 3

// Since returns how s differs from before, shallow paths first.
func (s Snapshot) Since(before Snapshot) []Change {
	kinds := map[string]Kind{}
	for _, snapshot := range []Snapshot{s, before} {
		for path := range snapshot {
			if s[path] != before[path] {
				kinds[path] = kindOf(before[path], s[path])
			}
		}
	}
	for _, path := range slices.Collect(maps.Keys(kinds)) {
		delete(kinds, filepath.Dir(path))
	}
	groups := map[string][]Change{}
	for path, kind := range kinds {
		top := path
		for s[filepath.Dir(top)] != "" || before[filepath.Dir(top)] != "" {
			top = filepath.Dir(top)
		}
		groups[top] = append(groups[top], Change{Path: path, Kind: kind})
	}
	var changes []Change
	for top, group := range groups {
		if len(group) > maxNamed {
			group = []Change{{Path: top, Kind: kindOf(before[top], s[top])}}
		}
		changes = append(changes, group...)
	}
	slices.SortFunc(changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(strings.Count(a.Path, "/"), strings.Count(b.Path, "/")), cmp.Compare(a.Path, b.Path))
	})
	return changes
}

func kindOf(before, now string) Kind {
	switch {
	case before == "":
		return Created
	case now == "":
		return Removed
	}
	return Changed
}

// Sweep sets aside every path that exists against its policy.
func Sweep(paths []Path) (changes []Change, err error) {
	for _, p := range paths {
		if p.Policy == Report {
			continue
		}
		path := filepath.Join(p.Root, p.Name)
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
		unlock(os.Stat, os.Chmod, p.Root)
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
		// The sandbox owns the folders, and may have closed them or taken the name.
		for i, c := range p.Name {
			if c == '/' {
				unlock(root.Stat, root.Chmod, p.Name[:i])
			}
		}
		unlock(root.Stat, root.Chmod, ".")
		if !errors.Is(err, fs.ErrPermission) {
			suffix = ".set-aside-" + strings.ToLower(rand.Text()[:8]) // which the sandbox cannot guess
		}
	}
	return "", err
}

func unlock(stat func(string) (fs.FileInfo, error), chmod func(string, fs.FileMode) error, dir string) {
	if info, err := stat(dir); err == nil && info.IsDir() && info.Mode()&0o700 != 0o700 {
		_ = chmod(dir, info.Mode()|0o700) // if this fails, so does the next attempt
	}
}
