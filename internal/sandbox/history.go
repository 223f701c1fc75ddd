package sandbox

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/text/textfile"
)

// maxFileSize is for the files that are read on a sandbox's behalf. The largest
// is an agent's state file, which holds its history.
const maxFileSize = 64 << 20

// A writeHistory holds each path that a sandbox was ever given to write. What
// lies below such a path is tainted: it must not choose a mount or a program.
type writeHistory struct {
	dir   string   // has a file for each path
	added []string // by this run, and not yet saved
}

func newWriteHistory(paths config.Paths) writeHistory {
	return writeHistory{dir: filepath.Join(paths.State, "writable")}
}

// Tainted reports whether a sandbox may have written what path leads to.
func Tainted(paths config.Paths, path string) bool {
	history := newWriteHistory(paths)
	path, err := filepath.Abs(path)
	return err != nil || history.tainted(path)
}

// Written returns each path that a sandbox was ever given to write, as far as it can be read.
func Written(paths config.Paths) (written []string) {
	dir := newWriteHistory(paths).dir
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if text, err := os.ReadFile(filepath.Join(dir, entry.Name())); err == nil {
			written = append(written, strings.TrimSuffix(string(text), "\n"))
		}
	}
	return written
}

func (h *writeHistory) add(path string) { h.added = append(h.added, path) }

func (h *writeHistory) file(path string) string { return filepath.Join(h.dir, digest(path)) }

// covering returns the innermost path of the history that holds path, or "".
func (h *writeHistory) covering(path string) string {
	for ; path != "/"; path = filepath.Dir(path) {
		if slices.Contains(h.added, path) {
			return path
		}
		if _, err := os.Stat(h.file(path)); !errors.Is(err, fs.ErrNotExist) {
			return path
		}
	}
	return ""
}

func (h *writeHistory) tainted(path string) bool {
	r, err := fstree.Resolve(path)
	return err != nil || h.covering(r.Path) != ""
}

// resolve refuses a symlink that leads out of a path in the history.
func (h *writeHistory) resolve(path string) (fstree.Resolved, error) {
	r, err := fstree.Resolve(path)
	if err != nil {
		return r, err
	}
	for _, link := range r.Links {
		if root := h.covering(link.Path); root != "" && !fstree.Within(r.Path, root) {
			return fstree.Resolved{}, hint.With(
				fmt.Errorf("%s is a symlink out of %s, where a sandbox could have made it", link.Path, root),
				"if you made it and do mean "+r.Path+", name that path itself")
		}
	}
	return r, nil
}

// read returns a file by way of resolve.
func (h *writeHistory) read(path string) ([]byte, error) {
	r, err := h.resolve(path)
	if err != nil {
		return nil, err
	}
	// A running sandbox could swap in a link after that check.
	root := h.covering(filepath.Dir(r.Path))
	if root == "" {
		return textfile.Read(r.Path, maxFileSize)
	}
	dir, err := os.OpenRoot(root)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return readIn(dir, strings.TrimPrefix(r.Path, root+"/"))
}

func readIn(dir *os.Root, name string) ([]byte, error) {
	f, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return textfile.ReadOpen(f, maxFileSize)
}

// digest names a path's files in sbx's state.
func digest(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:12])
}
