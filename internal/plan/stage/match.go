package stage

import (
	"slices"

	"sbx/internal/fstree"
	"sbx/internal/plan"
)

// match finds where the entries after came from, surest evidence first. Content
// is compared later in any case, so a wrong match can only lengthen the plan.
func (d *diff) match() {
	d.matchInPlace(d.before, d.after, func(b, a *node) bool { return b.Staged == a.id && a.id.Born != 0 || untouched(b, a) })
	origins := map[fstree.ID]*node{}
	for _, b := range d.movable(d.before) {
		origins[b.Staged] = b
	}
	for _, a := range d.movable(d.after) {
		if b := origins[a.id]; a.id.Born != 0 && sameType(b, a) && b.match == nil {
			pair(b, a)
		}
	}
	d.matchInPlace(d.before, d.after, func(b, a *node) bool { return !a.isDir() && b.Modified == a.Modified && d.same(b, a) })
	d.matchByContent()
	d.matchDirs()
	for _, a := range d.movable(d.after) {
		if b := a.parent.match.child(a.name); sameType(b, a) && b.match == nil && d.free(b) {
			pair(b, a)
		}
	}
}

// byIdentity indexes the entries before by the identities of their copies.
func (d *diff) byIdentity() map[fstree.ID]*node {
	index := map[fstree.ID]*node{}
	for b := range d.before.below() {
		if b.Staged.Born != 0 {
			index[b.Staged] = b
		}
	}
	return index
}

// free reports whether a plan may move n. Nothing moves into or out of git's directories.
func (d *diff) free(n *node) bool { return !plan.InGit(n.path) && d.whyExcluded(n) == "" }

// movable lists the free entries below dir that have no match, directories first.
func (d *diff) movable(dir *node) []*node {
	var nodes []*node
	for _, n := range dir.entries() {
		if n.match != nil && len(n.Children) == 0 || !d.free(n) {
			continue
		}
		if n.match == nil && !n.embeds {
			nodes = append(nodes, n)
		}
		nodes = append(nodes, d.movable(n)...)
	}
	return nodes
}

// matchInPlace pairs the free entries that have one path and type, and are alike.
func (d *diff) matchInPlace(before, after *node, alike func(b, a *node) bool) {
	for name, a := range after.Children {
		b := before.child(name)
		if !sameType(b, a) || a.match != nil && !a.isDir() || !d.free(b) || !d.free(a) {
			continue
		}
		if a.match == nil && b.match == nil && alike(b, a) {
			pair(b, a)
		}
		d.matchInPlace(b, a, alike)
	}
}

// A matchKey is what two files must share to be taken for one.
type matchKey struct {
	data, name, dir string
	modified        int64
}

// matchByContent finds the moves that were made by copying, as all are in an
// overlay. It reads only files whose size occurs on both sides.
func (d *diff) matchByContent() {
	before, after := d.movable(d.before), d.movable(d.after)
	before, after = withSizesOf(before, after), withSizesOf(after, before)
	data := func(n *node, sum func(*node) string) string {
		if n.isLink() {
			return "link to " + n.Target
		}
		return sum(n)
	}
	// Among equal files, one that kept its time or its name is the likelier source.
	for _, like := range []func(*node) matchKey{
		func(n *node) matchKey { return matchKey{modified: n.Modified, name: n.name, dir: n.parent.name} },
		func(n *node) matchKey { return matchKey{modified: n.Modified, name: n.name} },
		func(n *node) matchKey { return matchKey{modified: n.Modified} },
		func(n *node) matchKey { return matchKey{name: n.path} },
		func(n *node) matchKey { return matchKey{name: n.name} },
		func(*node) matchKey { return matchKey{} },
	} {
		sources := map[matchKey][]*node{}
		for _, b := range before {
			if key := like(b); b.match == nil && (b.Size > 0 || key.modified != 0) {
				key.data = data(b, d.sumBefore)
				sources[key] = append(sources[key], b)
			}
		}
		for _, a := range after {
			key := like(a)
			key.data = data(a, d.sumAfter)
			if found := sources[key]; a.match == nil && len(found) > 0 {
				pair(found[0], a)
				sources[key] = found[1:]
			}
		}
	}
}

// withSizesOf returns the files and links among nodes that are as large as one of others.
func withSizesOf(nodes, others []*node) []*node {
	sizes := map[int64]bool{}
	for _, n := range others {
		if !n.isDir() {
			sizes[n.Size] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n.isDir() || !sizes[n.Size] })
}

// matchDirs takes a new directory for the vanished one that gave it most entries.
func (d *diff) matchDirs() {
	for _, a := range slices.Backward(d.movable(d.after)) {
		votes := map[*node]int{}
		var best *node
		for _, child := range a.entries() {
			if b := child.match; b != nil && b.name == child.name && b.parent.match == nil {
				if votes[b.parent]++; votes[b.parent] > votes[best] {
					best = b.parent
				}
			}
		}
		if best != nil {
			pair(best, a)
		}
	}
}
