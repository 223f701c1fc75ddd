package transcript

import (
	"os"
	"path"
	"strings"
	"syscall"
)

// open does not wait for a named pipe that a sandbox has put there.
func open(root *os.Root, name string, flags int) (*os.File, error) {
	return root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW|flags, 0)
}

// find calls each for the regular files that match a pattern. Unlike fs.Glob, it reads
// only so many entries.
func find(root *os.Root, pattern string, each func(name string, size int64)) {
	room := maxEntries
	var walk func(dir string, parts []string)
	walk = func(dir string, parts []string) {
		if len(parts) > 1 && !strings.Contains(parts[0], "*") {
			walk(path.Join(dir, parts[0]), parts[1:])
			return
		}
		d, err := open(root, dir, syscall.O_DIRECTORY)
		if err != nil {
			return
		}
		defer d.Close()
		entries, _ := d.Readdir(max(room, 1)) // those that can be read
		room -= len(entries)
		for _, entry := range entries {
			switch matches, _ := path.Match(parts[0], entry.Name()); {
			case !matches:
			case len(parts) > 1 && entry.IsDir() && room > 0:
				walk(path.Join(dir, entry.Name()), parts[1:])
			case len(parts) == 1 && entry.Mode().IsRegular():
				each(path.Join(dir, entry.Name()), entry.Size())
			}
		}
	}
	walk(".", strings.Split(pattern, "/"))
}
