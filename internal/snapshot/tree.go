package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"

	"sbx/internal/fstree"
)

// A Sum is the SHA-256 of an object. The zero Sum stands for none.
type Sum [sha256.Size]byte

// emptySum needs no object.
var emptySum = Sum(sha256.Sum256(nil))

// IsZero reports whether s stands for no object.
func (s Sum) IsZero() bool { return s == Sum{} }

func (s Sum) String() string { return hex.EncodeToString(s[:]) }

// MarshalText returns s in hexadecimal.
func (s Sum) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText is the reverse of MarshalText.
func (s *Sum) UnmarshalText(text []byte) error {
	if hex.DecodedLen(len(text)) != len(s) {
		return fmt.Errorf("%q is not a SHA-256", text)
	}
	_, err := hex.Decode(s[:], text)
	return err
}

// An Entry is a file, link or directory as it was at one time. Its methods take
// nil for a path at which there was nothing.
type Entry struct {
	Name              string
	Target            string // of a link
	Size              int64  // of a file or link
	Modified, Changed int64  // nanoseconds since 1970
	Inode             uint64
	Sum               Sum     // of a file's content or a directory's listing; zero if that is not saved
	Children          []Entry // sorted by name
	Mode              fs.FileMode
	Skipped           Reason

	// racy says that the entry may have changed again without a new change time.
	racy bool
}

// A Reason says why an entry's content is left out. Listings store the numbers.
type Reason uint8

// The reasons. The zero Reason means that nothing is left out.
const (
	Excluded    Reason = iota + 1 // the run could not change it
	Rebuildable                   // it is a cache or an installed dependency
	Special                       // it is a pipe, socket or device
	Unreadable
	TooDeep
	TooLarge
)

// IsDir reports whether e is a directory whose entries are known.
func (e *Entry) IsDir() bool { return e != nil && e.Mode.IsDir() && e.Skipped == 0 }

// IsFile reports whether e is a regular file that was not skipped.
func (e *Entry) IsFile() bool { return e != nil && e.Mode.IsRegular() && e.Skipped == 0 }

// IsLink reports whether e is a symlink that was not skipped.
func (e *Entry) IsLink() bool { return e != nil && e.Mode.Type() == fs.ModeSymlink && e.Skipped == 0 }

// IsSaved reports whether e can be made again.
func (e *Entry) IsSaved() bool { return e.IsDir() || e.IsLink() || e.IsFile() && !e.Sum.IsZero() }

// Child returns the entry at a relative path below e.
func (e *Entry) Child(path string) *Entry {
	for name := range strings.SplitSeq(path, "/") {
		e = e.child(name)
	}
	return e
}

func (e *Entry) child(name string) *Entry {
	if e == nil {
		return nil
	}
	i, found := slices.BinarySearchFunc(e.Children, name, func(c Entry, name string) int { return strings.Compare(c.Name, name) })
	if !found {
		return nil
	}
	return &e.Children[i]
}

// Below yields each entry below e, which is at path, a directory before its entries.
func (e *Entry) Below(path string) iter.Seq2[string, *Entry] {
	return func(yield func(string, *Entry) bool) { e.walk(path, yield) }
}

func (e *Entry) walk(path string, yield func(string, *Entry) bool) bool {
	if e == nil {
		return true
	}
	for i := range e.Children {
		c := &e.Children[i]
		if at := join(path, c.Name); !yield(at, c) || !c.walk(at, yield) {
			return false
		}
	}
	return true
}

// Names returns those of the entries in e.
func (e *Entry) Names() []string { return namesOf(e) }

// Files counts the files and links at and below e.
func (e *Entry) Files() (n int) {
	if e.IsFile() || e.IsLink() {
		return 1
	}
	if e.IsDir() {
		for i := range e.Children {
			n += e.Children[i].Files()
		}
	}
	return n
}

// sameStat reports whether the file system describes both alike.
func (e *Entry) sameStat(other *Entry) bool {
	return other != nil && e.Mode == other.Mode && e.Size == other.Size &&
		e.Modified == other.Modified && e.Changed == other.Changed && e.Inode == other.Inode
}

// A Tree is a snapshot of some directories, its roots. All its paths are full ones.
type Tree struct {
	top Entry // its children are the roots, and their names are their paths
}

// Sum returns the name of the tree, once [Store.Commit] has stored it.
func (t *Tree) Sum() Sum { return t.top.Sum }

// All yields every entry, the roots included.
func (t *Tree) All() iter.Seq2[string, *Entry] { return t.top.Below("") }

// Roots returns the directories that t was taken of.
func (t *Tree) Roots() []string { return namesOf(&t.top) }

// Find returns the entry at path, or nil.
func (t *Tree) Find(path string) *Entry {
	for i := range t.top.Children {
		root := &t.top.Children[i]
		if path == root.Name {
			return root
		} else if fstree.Within(path, root.Name) {
			return root.Child(path[len(root.Name)+1:])
		}
	}
	return nil
}

// namesOf returns the names of the children of any of dirs, sorted.
func namesOf(dirs ...*Entry) (names []string) {
	for _, dir := range dirs {
		if dir != nil {
			names = slices.Grow(names, len(dir.Children))
			for i := range dir.Children {
				names = append(names, dir.Children[i].Name)
			}
		}
	}
	if len(dirs) > 1 {
		slices.Sort(names)
	}
	return slices.Compact(names)
}

func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}
