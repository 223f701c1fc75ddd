package snapshot

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"sbx/internal/fstree"
)

// scanDir fills in the entries of e from dir. was is the earlier entry at its path.
func (t *taker) scanDir(dir fstree.Dir, path string, e, was *Entry) error {
	if was.IsDir() && !was.racy && e.sameStat(was) {
		return t.scanEntries(dir, path, e, was, namesOf(was))
	}
	names, err := dir.Names()
	if err != nil {
		return skip(e, err)
	}
	if t.rebuildable(path, names, was) {
		e.Skipped = Rebuildable
		return nil
	}
	for copied := range t.Copies { // which outlasts the directory that it was made of
		if filepath.Dir(copied) == path {
			names = append(names, filepath.Base(copied))
		}
	}
	slices.Sort(names)
	return t.scanEntries(dir, path, e, was, slices.Compact(names))
}

// rebuildable decides whether a directory is left out. One that held saved files
// before a run is read after it, whatever it looks like.
func (t *taker) rebuildable(path string, names []string, was *Entry) bool {
	if t.AfterRun && was.IsDir() && len(was.Children) > 0 {
		return false
	}
	return fstree.RebuildableDir(filepath.Base(path), names) && !slices.Contains(t.Roots, path) && !t.MustSave(path, names)
}

var listings = sync.Pool{New: func() any { return new([]Entry) }}

func (t *taker) scanEntries(dir fstree.Dir, path string, e, was *Entry, names []string) error {
	if t.entries.Add(int64(len(names))) > fstree.MaxEntries {
		return fstree.ErrTooLarge
	} else if err := t.ctx.Err(); err != nil {
		return err
	}
	special := t.specialNames(path)
	scratch := listings.Get().(*[]Entry)
	children := (*scratch)[:0]
	for i, name := range names {
		from, source, old := dir, name, was.childAt(i, name)
		fixed := false
		if slices.Contains(special, name) {
			from, source = t.source(dir, join(path, name), name)
			fixed = slices.Contains(t.Fixed, join(path, name))
		}
		if fixed && t.AfterRun && old != nil {
			children = append(children, *old)
			continue
		}
		c, err := t.stat(from, source)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return skip(e, err)
		}
		switch c.Name = name; {
		case fixed:
			c.Skipped = Excluded
		case !c.IsDir() && !c.IsFile() && !c.IsLink():
			c.Skipped = Special
		case c.IsFile() && c.Size == 0:
			c.Sum = emptySum
		case c.IsFile() && c.sameStat(old) && !old.racy:
			c.Sum = old.Sum
		case t.AfterRun && c.IsDir() && old != nil && old.Skipped == Rebuildable:
			c.Skipped = Rebuildable
		}
		children = append(children, c)
	}
	// Most directories have only files, and the same as before, so their listing is shared.
	if e.Children = children; !slices.ContainsFunc(children, func(c Entry) bool { return c.IsDir() }) {
		shareUnchanged(e, was)
	}
	if e.Sum.IsZero() {
		e.Children = slices.Clone(children)
	}
	*scratch = children
	listings.Put(scratch)
	return t.eachDir(dir, path, e, func(*Entry) bool { return true }, func(inner fstree.Dir, path string, c *Entry) error {
		return t.scanDir(inner, path, c, was.child(c.Name))
	})
}

// eachDir enters those directories in e that want picks.
func (t *taker) eachDir(dir fstree.Dir, path string, e *Entry, want func(*Entry) bool, work func(fstree.Dir, string, *Entry) error) error {
	for i := range e.Children {
		c := &e.Children[i]
		if !c.IsDir() || !c.Sum.IsZero() || !want(c) { // with a sum, it is from Previous
			continue
		}
		at := join(path, c.Name)
		if fstree.IsTooDeep(at) {
			c.Skipped = TooDeep
			continue
		}
		from, name := t.source(dir, at, c.Name)
		if err := t.enter(from, name, c, func(inner fstree.Dir) error { return work(inner, at, c) }); err != nil {
			return err
		}
	}
	return nil
}

// specialNames returns the names in the directory at path that are Fixed or Copies.
func (t *taker) specialNames(path string) (names []string) {
	add := func(special string) {
		if path == "" {
			names = append(names, special)
		} else if len(special) > len(path) && special[len(path)] == '/' && special[:len(path)] == path {
			names = append(names, special[len(path)+1:])
		}
	}
	for _, fixed := range t.Fixed {
		add(fixed)
	}
	for copied := range t.Copies {
		add(copied)
	}
	return names
}

func (t *taker) stat(dir fstree.Dir, name string) (e Entry, err error) {
	info, err := dir.Lstat(name)
	if err != nil {
		return e, err
	}
	if e = t.entryOf(info); e.IsLink() {
		e.Target, err = dir.Readlink(name)
	}
	return e, err
}

func (t *taker) entryOf(info fstree.Info) Entry {
	e := Entry{Mode: info.Mode, Modified: info.Modified, Changed: info.Changed, Inode: info.ID.Inode}
	if !info.Mode.IsDir() {
		e.Size = info.Size
	}
	// A second change within one tick of the file system's clock gets the same time.
	tick := 20 * time.Millisecond
	if info.Changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	e.racy = info.Changed > t.began-int64(tick)
	return e
}
