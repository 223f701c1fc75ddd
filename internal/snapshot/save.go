package snapshot

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"

	"sbx/internal/fstree"
)

// maxSmall is the size up to which a file is hashed in memory, before it is written.
const maxSmall = 128 << 10

var buffers = sync.Pool{New: func() any { return new([maxSmall]byte) }}

// needsSaving reports whether there is a file at or below e that has yet to be stored.
func (t *taker) needsSaving(e *Entry) bool {
	if e.IsFile() {
		return e.Sum.IsZero() && e.Size <= t.largest
	}
	for i := 0; i < len(e.Children) && e.Sum.IsZero(); i++ {
		if t.needsSaving(&e.Children[i]) {
			return true
		}
	}
	return false
}

// saveEntries stores the files below e, which is the directory dir.
func (t *taker) saveEntries(dir fstree.Dir, path string, e *Entry) error {
	// The directories come first, so that the other workers have something to do.
	if err := t.eachDir(dir, path, e, t.needsSaving, t.saveEntries); err != nil {
		return err
	}
	for i := range e.Children {
		c := &e.Children[i]
		if !c.IsFile() || !t.needsSaving(c) {
			continue
		}
		size := c.Size
		switch err := t.saveFile(dir, c); {
		case errors.Is(err, fstree.ErrVanished):
			c.Name = "" // for dropVanished, since workers may point to its neighbours
			t.vanished.Store(true)
		case errors.Is(err, errUnreadable):
			c.Skipped = Unreadable
		case err != nil && !t.AfterRun:
			return &fs.PathError{Op: "save", Path: join(path, c.Name), Err: err}
		}
		if t.Progress != nil {
			t.Progress(t.saved.Add(onDisk(size)), t.toSave)
		}
	}
	return nil
}

// dropVanished removes the files below e that had gone when they were to be saved.
func dropVanished(e *Entry) {
	isGone := func(c Entry) bool { return c.Name == "" }
	if slices.ContainsFunc(e.Children, isGone) {
		e.Children, e.racy = slices.DeleteFunc(e.Children, isGone), true
	}
	for i := range e.Children {
		dropVanished(&e.Children[i])
	}
}

var errUnreadable = errors.New("the file cannot be read")

func (t *taker) saveFile(dir fstree.Dir, e *Entry) error {
	if err := t.saving.Err(); err != nil {
		return err
	}
	f, err := dir.OpenFile(e.Name)
	if errors.Is(err, fs.ErrPermission) && t.AfterRun && dir.Lchmod(e.Name, e.Mode|0o400) == nil {
		f, err = dir.OpenFile(e.Name)
		_ = dir.Lchmod(e.Name, e.Mode)
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return errUnreadable
	case fstree.Vanished(err):
		return fstree.ErrVanished
	case err != nil:
		return err
	}
	defer f.Close()
	info, err := fstree.Fstat(f)
	if err != nil {
		return err
	} else if !info.Mode.IsRegular() {
		return fstree.ErrVanished
	}
	// If it changes from here on, its new change time tells the next snapshot.
	if now := t.entryOf(info); now.Inode != e.Inode || now.Modified != e.Modified || now.Size != e.Size {
		now.Name, now.racy = e.Name, true
		*e = now
	}
	sum, size, err := t.storeContent(f, e.Size)
	if err != nil {
		return err
	}
	e.Sum, e.Size = sum, size
	return nil
}

func (t *taker) storeContent(f *os.File, size int64) (Sum, int64, error) {
	if size > maxSmall {
		return t.store.putFile(t.saving, f)
	}
	buffer := buffers.Get().(*[maxSmall]byte)
	defer buffers.Put(buffer)
	n, err := f.ReadAt(buffer[:size], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return Sum{}, 0, err
	}
	sum := Sum(sha256.Sum256(buffer[:n]))
	return sum, int64(n), t.store.put(sum, buffer[:n])
}
