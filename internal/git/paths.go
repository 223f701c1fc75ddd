package git

import (
	"os"
	"path/filepath"
	"strings"
)

// follow returns the real path of the directory that a symlink or a pointer file
// names, or "".
func follow(path string) string {
	if isDir(path) {
		return resolve(path, "")
	}
	text, _ := readFile(path)
	if target, ok := strings.CutPrefix(strings.TrimRight(text, "\r\n"), "gitdir: "); ok {
		return resolve(target, filepath.Dir(path))
	}
	return ""
}

// resolve returns the real path of path, relative to dir, or "" if it has none.
func resolve(path, dir string) string {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	resolved, _ := filepath.EvalSymlinks(path)
	return resolved
}

// subdirs leaves out symlinks.
func subdirs(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if isAbsent(err) {
		return nil, nil
	}
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, dir+"/"+entry.Name())
		}
	}
	return dirs, err
}

func isRepository(dir string) bool {
	_, err := os.Lstat(dir + "/HEAD")
	return err == nil && isDir(dir+"/objects") && isDir(dir+"/refs")
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
