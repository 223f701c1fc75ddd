package inbox

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/statefile"
)

// newName names an inbox. Names sort by age.
func newName() string {
	return time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:8])
}

// lockInboxes waits until nobody else makes, collects or clears an inbox.
func lockInboxes(paths config.Paths) (*statefile.Handle, error) {
	if err := os.MkdirAll(inboxes(paths), 0o700); err != nil {
		return nil, err
	}
	return statefile.Lock(context.Background(), filepath.Join(inboxes(paths), "turn.lock"), statefile.Exclusive|statefile.Create)
}

// list returns up to limit entries of dir, in the order of their names.
func list(dir string, limit int) ([]fs.DirEntry, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(limit)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// read returns the start of a regular file. It follows no link and waits for no
// pipe, whatever has been put at path meanwhile.
func read(path string, limit int64) ([]byte, error) {
	f, err := os.OpenFile(path, fstree.ReadFlags, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, errNotRegular)
	}
	return io.ReadAll(io.LimitReader(f, limit))
}

// clear removes an inbox that no sandbox has any more. The binding goes first,
// so that nothing is collected from what a kill leaves.
func (d inboxDir) clear() error {
	if err := os.Remove(d.binding()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fstree.Remove(string(d))
}
