// Package taint knows which of the host's files a sandbox may have written.
// Such a file must choose no mount and no host program, in this run or a later one.
package taint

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

// A History holds each path that a sandbox was ever given to write. What lies below one is tainted.
type History struct {
	dir   string   // has a file for each path
	added []string // by this run, and not yet saved
}

// Open returns the user's History.
func Open(paths config.Paths) History { return History{dir: filepath.Join(paths.State, "writable")} }

// Clone returns a History that can be added to separately.
func (h History) Clone() History { return History{h.dir, slices.Clone(h.added)} }

// Add taints a real path: for h at once, and for others after Save.
func (h *History) Add(path string) { h.added = append(h.added, path) }

// Save stores what was added.
func (h History) Save() error {
	for _, path := range h.added {
		if _, err := os.Stat(h.file(path)); err == nil {
			continue
		}
		if err := os.MkdirAll(h.dir, 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(h.file(path), []byte(path+"\n"), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Paths returns those that are saved, as far as they can be read.
func (h History) Paths() (written []string) {
	entries, _ := os.ReadDir(h.dir)
	for _, entry := range entries {
		if text, err := os.ReadFile(filepath.Join(h.dir, entry.Name())); err == nil {
			written = append(written, strings.TrimSuffix(string(text), "\n"))
		}
	}
	return written
}

func (h History) file(path string) string { return filepath.Join(h.dir, Digest(path)) }

// Covering returns the innermost path of the history that holds path, or "".
func (h History) Covering(path string) string {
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

// Tainted reports whether a sandbox may have written what path leads to.
func (h History) Tainted(path string) bool {
	path, err := filepath.Abs(path)
	if err != nil {
		return true
	}
	r, err := fstree.Resolve(path)
	return err != nil || h.Covering(r.Path) != ""
}

// Steered reports whether a sandbox may have written what path leads to, or a link on the way there.
func (h History) Steered(path string) bool {
	r, _ := fstree.Resolve(path) // a program gets no further either
	return h.Covering(r.Path) != "" || slices.ContainsFunc(r.Links, func(link fstree.Symlink) bool { return h.Covering(link.Path) != "" })
}

// Resolve refuses a symlink that leads out of a path in the history.
func (h History) Resolve(path string) (fstree.Resolved, error) {
	r, err := fstree.Resolve(path)
	if err != nil {
		return r, err
	}
	for _, link := range r.Links {
		if root := h.Covering(link.Path); root != "" && !fstree.Within(r.Path, root) {
			return fstree.Resolved{}, hint.With(
				fmt.Errorf("%s is a symlink out of %s, where a sandbox could have made it", link.Path, root),
				"if you made it and do mean "+r.Path+", name that path itself")
		}
	}
	return r, nil
}

// Read returns a file by way of Resolve.
func (h History) Read(path string) ([]byte, error) {
	r, err := h.Resolve(path)
	if err != nil {
		return nil, err
	}
	// A running sandbox could swap in a link after that check.
	root := h.Covering(filepath.Dir(r.Path))
	if root == "" {
		return textfile.Read(r.Path, maxFileSize)
	}
	dir, err := os.OpenRoot(root)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return ReadIn(dir, strings.TrimPrefix(r.Path, root+"/"))
}

// ReadIn reads a file of a directory that a sandbox can write.
func ReadIn(dir *os.Root, name string) ([]byte, error) {
	f, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return textfile.ReadOpen(f, maxFileSize)
}

// Digest names a path's files in sbx's state.
func Digest(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:12])
}
