package plan

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// A node is a file, link or directory as the operations so far would leave it.
type node struct {
	mode   fs.FileMode
	size   int64
	parent *node // nil for the root, and for what has been removed
	name   string

	origin string // its path in the real tree; "" if the plan makes it
	stamp  Stamp  // of origin
	owner  uint32
	volume volume

	entries map[string]*node // a nil entry is known to be free
	listed  bool             // entries is complete
	target  string           // of a link, once read

	entered        bool   // a path of the plan has led into it
	placedBy       int    // the last operation that made or moved it
	granted, asked access // what the kernel said of origin
}

func (n *node) isLink() bool { return n.mode&fs.ModeSymlink != 0 }

func (n *node) attach(name string, child *node) {
	if n.entries == nil {
		n.entries = map[string]*node{}
	}
	if n.entries[name] = child; child != nil {
		child.parent, child.name = n, name
	}
}

func (n *node) detach() {
	n.parent.entries[n.name], n.parent = nil, nil
}

// A tree is the model that a dry run changes. It reads each part of the real tree when
// that is first needed.
type tree struct {
	root   *os.Root
	top    *node
	mounts map[string]bool
	work   int // what is left of maxWork
}

// maxWork bounds the names that a dry run visits, since a short plan can double
// a directory again and again.
const maxWork = 50_000_000

// spend counts work against maxWork.
func (t *tree) spend(work int) error {
	if t.work -= work; t.work < 0 {
		return fault("split it into several plans", "the plan reaches too many files to be checked")
	}
	return nil
}

func newTree(root *os.Root) (*tree, error) {
	t := &tree{root: root, mounts: mountsBelow(root.Name()), work: maxWork}
	info, err := root.Lstat(".")
	if err != nil {
		return nil, unreadable(root.Name(), err)
	}
	t.top = t.real(".", info, volume{})
	return t, nil
}

func (t *tree) real(origin string, info fs.FileInfo, around volume) *node {
	stamp := StampOf(info)
	n := &node{mode: stamp.Mode, size: stamp.Size, origin: origin, stamp: stamp, volume: around}
	if sys, ok := info.Sys().(*syscall.Stat_t); ok {
		if n.owner = sys.Uid; info.IsDir() { // on overlayfs, files have devices of their own
			n.volume.device = uint64(sys.Dev) //nolint:unconvert // it is signed on macOS
		}
	}
	if t.mounts[origin] {
		n.volume.mount = origin
	}
	return n
}

// child returns an entry of dir, or nil if there is none.
func (t *tree) child(dir *node, name string) (*node, error) {
	if n, known := dir.entries[name]; known || dir.listed || !dir.mode.IsDir() {
		return n, nil
	}
	var n *node
	origin := path.Join(dir.origin, name)
	if info, err := t.root.Lstat(origin); err == nil {
		n = t.real(origin, info, dir.volume)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, unreadable(origin, err)
	}
	dir.attach(name, n)
	return n, nil
}

// list returns the entries of dir, sorted by name.
func (t *tree) list(dir *node) ([]*node, error) {
	if !dir.listed && dir.mode.IsDir() {
		if err := t.read(dir); err != nil {
			return nil, unreadable(dir.origin, err)
		}
	}
	maps.DeleteFunc(dir.entries, func(_ string, n *node) bool { return n == nil })
	return slices.SortedFunc(maps.Values(dir.entries), func(a, b *node) int { return strings.Compare(a.name, b.name) }), nil
}

func (t *tree) read(dir *node) error {
	f, err := t.root.OpenFile(dir.origin, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	infos, err := f.Readdir(-1)
	for _, info := range infos {
		if _, known := dir.entries[info.Name()]; !known {
			dir.attach(info.Name(), t.real(path.Join(dir.origin, info.Name()), info, dir.volume))
		}
	}
	dir.listed = err == nil
	return err
}

// walk visits n, which is at the path at, and then all that is in it.
func (t *tree) walk(n *node, at string, visit func(n *node, at string) error) error {
	if len(at) > maxPath {
		return fault("nest folders less deeply", "%s is longer than %d bytes", quote(at), maxPath)
	}
	if err := t.spend(1 + strings.Count(at, "/")); err != nil {
		return err
	}
	if err := visit(n, at); errors.Is(err, fs.SkipDir) {
		return nil
	} else if err != nil || !n.mode.IsDir() {
		return err
	}
	entries, err := t.list(n)
	for _, entry := range entries {
		if err := t.walk(entry, at+"/"+entry.name, visit); err != nil {
			return err
		}
	}
	return err
}

// pathOf returns where n is now, or "" if it has been removed.
func (t *tree) pathOf(n *node) (string, error) {
	var names []string
	for ; n != t.top; n = n.parent {
		if n == nil {
			return "", t.spend(len(names))
		}
		names = append(names, n.name)
	}
	names = append(names, ".")
	slices.Reverse(names)
	return path.Join(names...), t.spend(len(names))
}

func (t *tree) readLink(n *node) (target string, err error) {
	if n.target == "" {
		if n.target, err = t.root.Readlink(n.origin); err != nil {
			return "", unreadable(n.origin, err)
		}
	}
	return n.target, nil
}
