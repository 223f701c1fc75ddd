package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"sbx/internal/fstree"
)

// A Request says what to take a snapshot of. Its paths are full ones, free of symlinks.
type Request struct {
	Roots []string
	Fixed []string // what the run cannot change

	// Copies has, for a directory, another one that is read in its place.
	Copies map[string]string

	// Previous, which may be nil, is an earlier tree. What has not changed since is not read.
	Previous *Tree

	// AfterRun says that a command has worked on the files since Previous. The snapshot
	// then reads even what the command made unreadable, takes Fixed from Previous, and
	// does not fail for lack of room or when ctx ends: it saves fewer files.
	AfterRun bool

	// MustSave reports whether a directory that looks rebuildable is saved all the
	// same. It gets the names in it, and is called from several goroutines.
	MustSave func(dir string, names []string) bool

	Limit    int64                   // on the size of the files
	Progress func(done, total int64) // in bytes; may be nil
}

// Take reads the roots, and stores the files that the store does not have yet.
// The tree has yet to be committed.
func (s *Store) Take(ctx context.Context, req Request) (*Tree, error) {
	t := &taker{Request: req, store: s, saving: ctx, began: time.Now().UnixNano()}
	if req.AfterRun {
		ctx = context.WithoutCancel(ctx)
	}
	var previous *Entry
	if req.Previous != nil {
		previous = &req.Previous.top
	}
	tree := &Tree{Entry{Mode: fs.ModeDir}}
	roots := slices.Sorted(slices.Values(req.Roots))
	t.workers = newWorkers(ctx)
	if err := t.run(func() error { return t.scanEntries(fstree.WorkingDir(), "", &tree.top, previous, roots) }); err != nil {
		return nil, err
	}
	if err := t.fit(tree); err != nil {
		return nil, err
	}
	if t.toSave > 0 && t.Progress != nil {
		t.Progress(0, t.toSave)
	}
	t.workers = newWorkers(ctx)
	if err := t.run(func() error { return t.saveEntries(fstree.WorkingDir(), "", &tree.top) }); err != nil {
		return nil, err
	}
	if t.vanished.Load() {
		dropVanished(&tree.top)
	}
	t.settleCopies(tree)
	shareUnchanged(&tree.top, previous)
	return tree, nil
}

// A taker is the state of one Take: scan.go reads the metadata, limit.go decides
// what fits, and save.go stores the data.
type taker struct {
	Request
	workers
	store  *Store
	saving context.Context // the caller's, which after a run stops only the saving
	began  int64

	entries atomic.Int64
	largest int64 // the size above which a file is not saved

	saved    atomic.Int64
	toSave   int64
	vanished atomic.Bool
}

// source returns where the entry at path, in dir, is read from.
func (t *taker) source(dir fstree.Dir, path, name string) (fstree.Dir, string) {
	if copied, ok := t.Copies[path]; ok {
		return fstree.WorkingDir(), copied
	}
	return dir, name
}

// enter opens the directory e, which is name in parent, and has a worker call work.
func (t *taker) enter(parent fstree.Dir, name string, e *Entry, work func(fstree.Dir) error) error {
	const toList = 0o500
	mode := e.Mode
	opened := t.AfterRun && mode&toList != toList && parent.Lchmod(name, mode|toList) == nil
	dir, err := parent.OpenDir(name)
	if err != nil {
		if opened {
			_ = parent.Lchmod(name, mode)
		}
		return skip(e, err)
	}
	return t.do(func() error {
		defer dir.Close()
		if opened {
			defer func() { _ = dir.Chmod(mode) }()
		}
		return work(dir)
	})
}

// skip notes in the directory e why it could not be read, or else returns err.
func skip(e *Entry, err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		e.Children, e.Skipped = nil, Unreadable
	case fstree.Vanished(err):
		e.Children, e.racy = nil, true
	default:
		return &fs.PathError{Op: "read", Path: e.Name, Err: err}
	}
	return nil
}

// settleCopies puts the directory from Previous back where its copy is unchanged, and
// drops one that was emptied, since a command cannot remove a mount point.
func (t *taker) settleCopies(tree *Tree) {
	for path, copied := range t.Copies {
		now, was := tree.Find(path), t.Previous.Find(path)
		switch {
		case copied == path, !now.IsDir(), !was.IsDir():
		case Same(now, was):
			*now = *was
		case len(now.Children) == 0:
			parent := tree.Find(path[:len(path)-len(now.Name)-1])
			parent.Children = slices.DeleteFunc(slices.Clone(parent.Children), func(c Entry) bool { return c.Name == now.Name })
			parent.racy = true
		}
	}
}

// shareUnchanged gives each directory whose entries are all as they were the earlier
// listing and its sum, so that it is neither kept nor stored twice.
func shareUnchanged(e, previous *Entry) {
	if !previous.IsDir() {
		return
	}
	unchanged := len(e.Children) == len(previous.Children)
	for i := range e.Children {
		c := &e.Children[i]
		was := previous.childAt(i, c.Name)
		if c.IsDir() && c.Sum.IsZero() {
			shareUnchanged(c, was)
		}
		unchanged = unchanged && c.sameStat(was) && c.Target == was.Target && c.Skipped == was.Skipped &&
			c.racy == was.racy && c.Sum == was.Sum && (!c.IsDir() && !c.IsFile() || !c.Sum.IsZero())
	}
	if unchanged && !previous.Sum.IsZero() {
		e.Children, e.Sum = previous.Children, previous.Sum
	}
}

// childAt is child, and quicker if the entry is the ith.
func (e *Entry) childAt(i int, name string) *Entry {
	if e != nil && i < len(e.Children) && e.Children[i].Name == name {
		return &e.Children[i]
	}
	return e.child(name)
}
