package git

import (
	"os"
	"slices"
	"strings"

	"sbx/internal/text/textfile"
)

// HostFiles are the real files.
type HostFiles struct{}

// ReadFile implements Files.
func (HostFiles) ReadFile(path string) ([]byte, error) { return textfile.Read(path, MaxIndexSize) }

// Readlink implements Files.
func (HostFiles) Readlink(path string) (string, error) { return os.Readlink(path) }

// TracksBelow reports whether the index has a file in the directory at path.
func (w *WorkTree) TracksBelow(path string) bool {
	prefix := strings.TrimPrefix(path, w.Dir+"/") + "/"
	i, _ := slices.BinarySearchFunc(w.entries, prefix, func(e indexEntry, prefix string) int { return strings.Compare(e.path, prefix) })
	return i < len(w.entries) && strings.HasPrefix(w.entries[i].path, prefix)
}
