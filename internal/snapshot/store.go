package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/statefile"
)

const formatVersion = 1

// A Store holds the snapshots of one project. Any number of processes may share it.
type Store struct {
	Paths config.Paths

	dir   string
	added atomic.Int64

	publishing sync.Mutex // so that equal large files count once

	checked bool // Latest has looked for missing objects, and SetLatest has yet to record that
}

func storesDir(paths config.Paths) string { return filepath.Join(paths.State, "snapshots") }

// Open returns the store of a project, which need not exist yet.
func Open(paths config.Paths, project string) *Store {
	return &Store{Paths: paths, dir: filepath.Join(storesDir(paths), config.ProjectKey(project))}
}

// Stores returns the store of every project that has one.
func Stores(paths config.Paths) (stores []*Store, err error) {
	entries, err := os.ReadDir(storesDir(paths))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			stores = append(stores, &Store{Paths: paths, dir: filepath.Join(storesDir(paths), entry.Name())})
		}
	}
	return stores, err
}

// Dir returns the store's directory.
func (s *Store) Dir() string { return s.dir }

// Added returns how many bytes the store has grown by through s.
func (s *Store) Added() int64 { return s.added.Load() }

// Use keeps the store from being pruned until the lock is released. It must be
// held for as long as a tree is in use that no record names.
func (s *Store) Use(ctx context.Context) (*statefile.Handle, error) {
	for {
		if err := os.MkdirAll(s.dir, 0o700); err != nil {
			return nil, err
		}
		if lock, err := statefile.Lock(ctx, s.dir, statefile.Shared); !errors.Is(err, fs.ErrNotExist) {
			return lock, err
		}
		// It was pruned away during the wait.
	}
}

// TempDir makes a directory for the links of [Store.Link]. Pruning removes it, if
// its maker does not.
func (s *Store) TempDir() (string, error) { return os.MkdirTemp(s.dir, tempPrefix) }

const tempPrefix = "tmp-"

// Load returns the tree with that sum.
func (s *Store) Load(sum Sum) (*Tree, error) {
	t := &Tree{Entry{Mode: fs.ModeDir, Sum: sum}}
	w := newWorkers(context.Background())
	var load func(e *Entry) error
	load = func(e *Entry) (err error) {
		if e.Children, err = s.readListing(e.Sum); err != nil {
			return err
		}
		for i := range e.Children {
			if c := &e.Children[i]; c.IsDir() && err == nil {
				err = w.do(func() error { return load(c) })
			}
		}
		return err
	}
	return t, w.run(func() error { return load(&t.top) })
}

func (s *Store) readListing(sum Sum) ([]Entry, error) {
	data, err := s.Read(sum)
	if err != nil {
		return nil, err
	}
	entries, ok := parseListing(data)
	if !ok {
		return nil, fmt.Errorf("the listing %.12s in %s is in a format that this sbx does not know", sum, s.dir)
	}
	return entries, nil
}

// Commit stores the listings of t, after which a record can name it by its Sum.
func (s *Store) Commit(t *Tree) error {
	var listing []byte
	var commit func(e *Entry) error
	commit = func(e *Entry) error {
		for i := range e.Children {
			if c := &e.Children[i]; c.IsDir() && c.Sum.IsZero() {
				if err := commit(c); err != nil {
					return err
				}
			}
		}
		listing = appendListing(listing[:0], e.Children)
		sum := Sum(sha256.Sum256(listing))
		if err := s.put(sum, listing); err != nil {
			return err
		}
		e.Sum = sum
		return nil
	}
	if !t.top.Sum.IsZero() {
		return nil
	}
	return commit(&t.top)
}

// latest is the content of latest.json.
type latest struct {
	Version int    `json:"version"`
	Tree    Sum    `json:"tree"`
	Boot    string `json:"boot"` // during which it was written
}

func (s *Store) latestFile() string { return filepath.Join(s.dir, "latest.json") }

// Latest returns the newest tree, or nil if there is none that can be trusted.
func (s *Store) Latest() *Tree {
	l, err := statefile.ReadJSON[latest](s.latestFile(), formatVersion)
	if err != nil {
		return nil
	}
	t, err := s.Load(l.Tree)
	if err != nil {
		return nil
	}
	if l.Boot != bootID() || s.objectsChanged() { // a power cut may have lost the newest objects
		s.forgetMissing(&t.top)
		s.checked = true
	}
	return t
}

// objectsChanged reports whether any object has come or gone since latest.json was written.
func (s *Store) objectsChanged() bool {
	written, err := fstree.Lstat(s.latestFile())
	dirs, _ := os.ReadDir(s.objects())
	isLater := func(name string) bool {
		info, err := fstree.Lstat(s.objects() + "/" + name)
		return err != nil || info.Modified >= written.Modified
	}
	return err != nil || isLater(".") || slices.ContainsFunc(dirs, func(dir fs.DirEntry) bool { return isLater(dir.Name()) })
}

// forgetMissing clears the sums of the files below e that have no object, and of
// the directories above them.
func (s *Store) forgetMissing(e *Entry) {
	if e.IsFile() && !s.has(e.Sum, e.Size) {
		e.Sum = Sum{}
	}
	for i := range e.Children {
		c := &e.Children[i]
		was := c.Sum
		if s.forgetMissing(c); c.Sum != was {
			e.Sum = Sum{}
		}
	}
}

// SetLatest makes t, which is committed, what Latest returns. If that fails, the
// next snapshot is only slower.
func (s *Store) SetLatest(t *Tree) {
	now := latest{formatVersion, t.Sum(), bootID()}
	if old, _ := statefile.ReadJSON[latest](s.latestFile(), formatVersion); old != now || s.checked {
		s.checked = false
		_ = writeUnsynced(s.latestFile(), now)
	}
}

// writeUnsynced replaces a JSON file without waiting for the disk, which would
// delay every run.
func writeUnsynced[T any](path string, record T) error {
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer root.Close()
	return statefile.WriteIn(root, filepath.Base(path), 0o600, func(f *os.File) error { return json.NewEncoder(f).Encode(record) })
}
