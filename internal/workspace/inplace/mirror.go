package inplace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"time"

	"sbx/internal/fstree"
	"sbx/internal/statefile"
)

// A mirror passes what the user changes in a real directory on to its private copy.
// Otherwise the command's next commit could revert the user's.
type mirror struct {
	real, copy string
	hidden     []string
	id         fstree.ID // of the real directory

	files    map[string]mirrored // by relative path
	fromUser map[string]bool     // those that it has updated
}

// mirrored describes a file or link, and its copy, when they were last the same.
type mirrored struct{ real, copy stamp }

// A stamp changes whenever its file does. It is zero if there is no file.
type stamp struct {
	id      fstree.ID
	changed int64
}

// newMirror copies the directory from into the existing directory to.
func newMirror(ctx context.Context, from, to string, hidden []string) (*mirror, error) {
	tree, err := (&fstree.Scanner{Hidden: hidden}).Scan(ctx, from)
	if err == nil {
		err = fstree.Copy(ctx, to, from, tree, fstree.CopyOptions{})
	}
	if err != nil {
		return nil, err
	}
	m := &mirror{real: from, copy: to, hidden: hidden, id: tree.ID, files: map[string]mirrored{}, fromUser: map[string]bool{}}
	for e := range tree.All() {
		if isLeaf(e) {
			m.files[e.Path] = mirrored{stamp{e.ID, e.Changed}, stamp{e.Copied.ID, e.Copied.Changed}}
		}
	}
	return m, nil
}

func isLeaf(e *fstree.Entry) bool { return e.Skipped == 0 && !e.Mode.IsDir() }

// follow updates the copy until ctx ends. It spends about a fiftieth of the time on that.
func (m *mirror) follow(ctx context.Context) {
	const least = 100 * time.Millisecond
	for pause := least; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		began := time.Now()
		_ = m.update(ctx) // the copy then stays as it is, and the next turn tries again
		pause = max(least, 50*time.Since(began))
	}
}

func (m *mirror) update(ctx context.Context) error {
	tree, err := (&fstree.Scanner{Hidden: m.hidden}).Scan(ctx, m.real)
	if err != nil {
		return err
	}
	now := map[string]*fstree.Entry{}
	for name := range m.files {
		now[name] = nil
	}
	for e := range tree.All() {
		if isLeaf(e) {
			now[e.Path] = e
		}
	}
	for name, e := range now {
		var seen stamp
		if e != nil {
			seen = stamp{e.ID, e.Changed}
		}
		if seen == m.files[name].real || !m.untouched(name) {
			continue
		}
		if failure := m.replace(ctx, name, e); failure != nil {
			err = errors.Join(err, failure)
			continue
		}
		m.files[name], m.fromUser[name] = mirrored{seen, m.stampOfCopy(name)}, true
	}
	return err
}

// untouched reports whether the command has left the copy of name alone.
func (m *mirror) untouched(name string) bool { return m.stampOfCopy(name) == m.files[name].copy }

func (m *mirror) stampOfCopy(name string) stamp {
	info, _ := fstree.Lstat(m.copy + "/" + name)
	return stamp{info.ID, info.Changed}
}

// replace makes name in the copy what e is in the real directory. The command may
// have put links in the copy, so nothing is followed out of either.
func (m *mirror) replace(ctx context.Context, name string, e *fstree.Entry) error {
	to, err := os.OpenRoot(m.copy)
	if err != nil {
		return err
	}
	defer to.Close()
	if e == nil || e.Mode.Type() == fs.ModeSymlink {
		if err := to.Remove(name); e == nil || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := to.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	} else if e.Mode.Type() == fs.ModeSymlink {
		return to.Symlink(e.Target, name)
	}
	from, err := os.OpenFile(m.real+"/"+name, fstree.ReadFlags, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	if info, err := fstree.Fstat(from); err != nil || info.ID != e.ID {
		return errors.Join(fstree.ErrVanished, err)
	}
	return statefile.WriteIn(to, name, 0o600, func(f *os.File) error {
		return errors.Join(fstree.CopyFile(ctx, f, from), f.Chmod(e.Mode.Perm()))
	})
}

// isFromUser reports whether the copy has the user's change at a real path, and none of the command's.
func (m *mirror) isFromUser(realPath string) bool {
	if !fstree.Within(realPath, m.real) || realPath == m.real {
		return false
	}
	name := realPath[len(m.real)+1:]
	return m.fromUser[name] && m.untouched(name)
}

// holdsWork reports whether the command may have written a file in the copy.
func (m *mirror) holdsWork(ctx context.Context) bool {
	tree, err := (&fstree.Scanner{Hidden: m.hidden}).Scan(ctx, m.copy)
	if err != nil {
		return true
	}
	for e := range tree.All() {
		if isLeaf(e) && !m.untouched(e.Path) {
			return true
		}
	}
	return false
}
