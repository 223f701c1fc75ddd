package fstree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Bounds on a tree, which a command may have built to exhaust its reader.
const (
	maxDepth   = 128
	maxPath    = 4000
	MaxEntries = 5_000_000
)

// ErrTooLarge is the error for a tree with too many entries to scan.
var ErrTooLarge = fmt.Errorf("the tree has more than %d entries", MaxEntries)

// IsTooDeep reports whether a path is too deep or too long to be read.
func IsTooDeep(path string) bool { return len(path) > maxPath || strings.Count(path, "/") >= maxDepth }

// A Scanner reads the metadata of one tree. The zero Scanner is ready to use.
type Scanner struct {
	// Hidden holds paths, relative to the root, whose content is not read.
	Hidden []string

	// Owned says that the tree is sbx's own, and that nothing else writes it now.
	// A directory whose mode keeps its owner out is then made readable, until
	// [Scanner.RestoreModes]. In any other tree it is skipped as [Unreadable].
	Owned bool

	root    string
	hidden  map[string]bool
	entries int
	opened  []*Entry // the directories that were made readable
}

// Scan returns the tree at root.
func (s *Scanner) Scan(ctx context.Context, root string) (*Entry, error) {
	dir, tree, err := s.start(root)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return tree, s.readAll(ctx, dir, tree)
}

// ScanLower returns the part of the tree at root that an overlay's upper layer
// covers. upper is the scan of that layer, by a Scanner with Owned set.
func (s *Scanner) ScanLower(ctx context.Context, root string, upper *Entry) (*Entry, error) {
	dir, tree, err := s.start(root)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return tree, s.readCovered(ctx, dir, tree, upper)
}

// RestoreModes gives back their modes to the directories that a scan made
// readable, inner ones first. It must be called even if the scan failed.
func (s *Scanner) RestoreModes() error {
	if len(s.opened) == 0 {
		return nil
	}
	root, err := os.OpenRoot(s.root)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, dir := range slices.Backward(s.opened) {
		err = errors.Join(err, root.Chmod("./"+dir.Path, dir.Mode))
	}
	s.opened = nil
	return err
}

func (s *Scanner) start(root string) (Dir, *Entry, error) {
	s.root, s.hidden = root, make(map[string]bool, len(s.Hidden))
	for _, path := range s.Hidden {
		s.hidden[path] = true
	}
	info, err := Lstat(root + "/") // the slash follows a link, and needs no right to the root itself
	if err != nil {
		return Dir{}, nil, err
	}
	tree := &Entry{Info: info}
	if err := s.makeReadable(unix.AT_FDCWD, root, tree); err != nil {
		return Dir{}, nil, err
	}
	dir, err := openRoot(root)
	return dir, tree, err
}

// readAll adds to parent all that is in dir.
func (s *Scanner) readAll(ctx context.Context, dir Dir, parent *Entry) error {
	names, err := dir.Names()
	slices.Sort(names)
	for i := 0; i < len(names) && err == nil; i++ {
		err = s.add(ctx, dir, parent, names[i], s.readAll)
	}
	return err
}

// readCovered adds to parent the entries of dir that upper has too.
func (s *Scanner) readCovered(ctx context.Context, dir Dir, parent, upper *Entry) error {
	parent.Merged = true
	for _, cover := range upper.Children {
		read := s.readAll
		if cover.Merged {
			read = func(ctx context.Context, inner Dir, e *Entry) error { return s.readCovered(ctx, inner, e, cover) }
		}
		if err := s.add(ctx, dir, parent, cover.Name, read); err != nil {
			return err
		}
	}
	return nil
}

// A readFunc fills in the Children of e from the directory itself.
type readFunc func(ctx context.Context, dir Dir, e *Entry) error

// add adds name in dir to parent, if it exists, and calls read if it is a directory.
func (s *Scanner) add(ctx context.Context, dir Dir, parent *Entry, name string, read readFunc) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.entries++; s.entries > MaxEntries {
		return ErrTooLarge
	}
	e := &Entry{Name: name, Path: parent.childPath(name)}
	var err error
	if e.Info, err = statAt(dir.fd, name); err == nil && e.isLink() {
		e.Target, err = dir.Readlink(name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return &fs.PathError{Op: "read", Path: e.Path, Err: err}
	}
	parent.Children = append(parent.Children, e)
	switch {
	case s.hidden[e.Path]:
		e.Skipped = Hidden
	case !e.Mode.IsRegular() && !e.Mode.IsDir() && !e.isLink():
		e.Skipped = Special
	case IsTooDeep(e.Path):
		e.Skipped = TooDeep
	case e.Mode.IsDir():
		return s.descend(ctx, dir, e, read)
	}
	return nil
}

func (s *Scanner) descend(ctx context.Context, parent Dir, e *Entry, read readFunc) error {
	if err := s.makeReadable(parent.fd, e.Name, e); err != nil {
		return err
	}
	// Looking up "." proves the right to search, as opening does the right to list.
	dir, err := openDirAt(parent.fd, e.Name)
	if err == nil {
		defer dir.Close()
		_, err = statAt(dir.fd, ".")
	}
	switch {
	case !s.Owned && (errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist)):
		e.Skipped = Unreadable
		return nil
	case err != nil:
		return &fs.PathError{Op: "open", Path: e.Path, Err: err}
	}
	if s.Owned {
		opaque, err := isOpaque(dir.fd)
		if err != nil {
			return &fs.PathError{Op: "read the attributes of", Path: e.Path, Err: err}
		}
		e.Merged = !opaque
	}
	return read(ctx, dir, e)
}

func (s *Scanner) makeReadable(parent int, name string, e *Entry) error {
	if !s.Owned || e.Mode&0o500 == 0o500 {
		return nil
	}
	s.opened = append(s.opened, e)
	return unix.Fchmodat(parent, name, RawMode(e.Mode|0o500), 0)
}
