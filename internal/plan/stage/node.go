package stage

import (
	"io/fs"
	"iter"
	"maps"
	"slices"

	"sbx/internal/fstree"
	"sbx/internal/plan"
)

// A node is an entry of a tree. Its exported fields are stored in the record, so
// their names are frozen.
type node struct {
	Mode              fs.FileMode
	Size              int64
	Modified, Changed int64
	Target            string // of a link
	Content           string // as in a plan.Stamp, if it was read at staging
	Children          map[string]*node

	// Why the entry is beyond a plan's reach, if it is.
	Pinned string

	// The entry's counterpart in the stage, and that one's change time.
	Staged        fstree.ID
	StagedChanged int64

	id   fstree.ID
	used int64 // bytes on the disk

	name, path string
	source     string // where the stage has it, if not at path
	safePath   string // where it is kept if it is left out
	parent     *node
	match      *node  // the same entry in the other tree
	sum        string // of the content, once it has been read
	merged     bool   // a directory whose other entries are in neither tree
	whiteout   bool   // an overlay's mark for a deleted entry
	stale      bool   // the host changed it before it was first read
	embeds     bool   // a submodule that is made anew, since a move would take its old pointer along
	unchanged  bool   // counts as equal to its match, whatever the stage holds
}

func (n *node) isDir() bool  { return n != nil && n.Mode.IsDir() }
func (n *node) isFile() bool { return n != nil && n.Mode.IsRegular() }
func (n *node) isLink() bool { return n != nil && n.Mode.Type() == fs.ModeSymlink }

func sameType(a, b *node) bool { return a != nil && b != nil && a.Mode.Type() == b.Mode.Type() }

func pair(before, after *node) { before.match, after.match = after, before }

func (n *node) stamp() plan.Stamp {
	if n.stale { // what it was is unknown, so give a stamp that no file has
		return plan.Stamp{Exists: true, Mode: n.Mode, Size: -1}
	}
	if n.isDir() {
		return plan.Stamp{Exists: true, Mode: n.Mode}
	}
	return plan.Stamp{Exists: true, Mode: n.Mode, Size: n.Size, Modified: n.Modified, Changed: n.Changed}
}

// baseStamp is stamp with what is known of the content.
func (n *node) baseStamp() plan.Stamp {
	stamp := n.stamp()
	if stamp.Content = n.Content; n.isLink() && !n.stale {
		stamp.Content = plan.LinkSum(n.Target)
	}
	return stamp
}

func (n *node) child(name string) *node {
	if n == nil {
		return nil
	}
	return n.Children[name]
}

// add makes child an entry of n. A node keeps the first path that it is given.
func (n *node) add(name string, child *node) {
	if n.Children == nil {
		n.Children = map[string]*node{}
	}
	n.Children[name], child.parent, child.name = child, n, name
	if child.path == "" {
		child.path = join(n.path, name)
	}
}

// entries returns the children in the order of their names.
func (n *node) entries() []*node {
	if n == nil || len(n.Children) == 0 {
		return nil
	}
	entries := make([]*node, 0, len(n.Children))
	for _, name := range slices.Sorted(maps.Keys(n.Children)) {
		entries = append(entries, n.Children[name])
	}
	return entries
}

// below yields all that is in n, each directory before its entries.
func (n *node) below() iter.Seq[*node] {
	return func(yield func(*node) bool) { n.walk(yield) }
}

func (n *node) walk(yield func(*node) bool) bool {
	for _, c := range n.entries() {
		if !yield(c) || !c.walk(yield) {
			return false
		}
	}
	return true
}

// clone copies the tree at n, with its paths but without its matches.
func (n *node) clone(path string) *node {
	c := *n
	c.path, c.Children, c.match = path, nil, nil
	for name, child := range n.Children {
		c.add(name, child.clone(join(path, name)))
	}
	return &c
}

// join is path.Join for a clean directory, where the root is "".
func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}
