package protect

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/agent"
)

// maxEntries bounds how much of one protected directory is compared.
const maxEntries = 1000

// A snapshot holds a stamp for each file at or below some paths.
type snapshot map[string]string

// takeSnapshot returns the present state of paths.
func takeSnapshot(paths []Path) snapshot {
	names := map[string][]string{} // by root
	for _, p := range paths {
		if p.Policy != EvictFile {
			names[p.Root] = append(names[p.Root], p.Name)
		}
	}
	s := snapshot{}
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
func (s snapshot) add(root *os.Root, name string) {
	queue := []string{name}
	for i := 0; i < len(queue); i++ {
		path := filepath.Join(root.Name(), queue[i])
		if strings.HasSuffix(path, ".sample") || strings.HasSuffix(path, "/"+agent.WorkTrees) { // nothing takes commands from these
			continue
		}
		info, err := root.Lstat(queue[i])
		switch {
		case errors.Is(err, fs.ErrPermission):
			s[path] = "closed"
		case err != nil:
		case info.IsDir():
			s[path] = dirStamp
			queue = append(queue, children(root, queue[i], maxEntries-len(queue))...)
		default:
			s[path] = stamp(info)
		}
	}
}

// dirStamp is stored in journal records, so its value must not change.
const dirStamp = "folder"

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

// maxNamed is how many changes in one directory are named one by one, so that
// many of them cannot hide another.
const maxNamed = 3

// since returns how s differs from before, shallow paths first.
func (s snapshot) since(before snapshot) []Change {
	kinds := map[string]Kind{}
	for _, side := range []snapshot{s, before} {
		for path := range side {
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
