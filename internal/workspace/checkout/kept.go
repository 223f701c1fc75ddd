package checkout

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/text/printable"
)

// describeWork names the first few of paths that are work or hold some. They
// come from `git ls-files --others --directory`.
func describeWork(tree string, paths []string) (string, error) {
	const shown = 10
	root, err := os.OpenRoot(tree)
	if err != nil {
		return "", err
	}
	defer root.Close()
	var work []string
	for _, path := range paths {
		if !holdsWork(root.FS(), strings.TrimSuffix(path, "/")) {
			continue
		}
		if len(work) == shown {
			return printable.Command(work) + " ...", nil
		}
		work = append(work, path)
	}
	return printable.Command(work), nil
}

// holdsWork reports whether name is or holds a file that no tool can rebuild.
// What cannot be read counts as work.
func holdsWork(fsys fs.FS, name string) bool {
	info, err := fs.Lstat(fsys, name)
	if err != nil {
		return true
	}
	isWork := func(name string, entry fs.DirEntry) bool {
		return !entry.IsDir() && entry.Type()&fs.ModeSocket == 0 && !fstree.Rebuildable(fsys, name, entry)
	}
	// Git lists a cache's files one by one if it tracks any file there.
	for dir := filepath.Dir(name); dir != "."; dir = filepath.Dir(dir) {
		if parent, err := fs.Lstat(fsys, dir); err == nil && fstree.Rebuildable(fsys, dir, fs.FileInfoToDirEntry(parent)) {
			return false
		}
	}
	if !info.IsDir() {
		return isWork(name, fs.FileInfoToDirEntry(info))
	}
	return fs.WalkDir(fsys, name, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || isWork(name, entry):
			return fs.ErrExist
		case entry.IsDir() && fstree.Rebuildable(fsys, name, entry):
			return fs.SkipDir
		}
		return nil
	}) != nil
}
