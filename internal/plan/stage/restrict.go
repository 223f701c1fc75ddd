package stage

import (
	"path"
	"strings"

	"sbx/internal/plan"
)

// whyExcluded returns why no plan may touch n, or "".
func (d *diff) whyExcluded(n *node) string {
	switch {
	case n == nil:
		return ""
	case n.Pinned != "":
		return n.Pinned
	case d.protected[n.path], plan.IsProtected(n.path) && !leadsToGitData(n), configuresBareRepository(n),
		!n.isDir() && isGit(n), n.isLink() && plan.InGit(n.path):
		return whyProtected
	}
	return ""
}

func isGit(n *node) bool { return plan.InGit(path.Base(n.path)) }

// configuresBareRepository reports whether git would take commands from n, as it
// does in any directory that is laid out like its own.
func configuresBareRepository(n *node) bool {
	has := func(name string) bool { return n.parent.child(name) != nil }
	return (n.name == "commondir" || (n.name == "config" || n.name == "hooks") && has("objects") && has("refs")) && has("HEAD")
}

// pinDirs matches the directories that cannot be moved or deleted: those
// that are known only in part, and those above something that must stay. What is
// protected by its name alone may go along with its directory.
func (d *diff) pinDirs() {
	pair(d.before, d.after)
	if d.before.Mode != d.after.Mode {
		d.leaveOut(".", "a plan cannot change the mode of its root")
	}
	d.followMoves()
	pinned := map[*node]bool{}
	pin := func(n *node) {
		for ; n != nil && !pinned[n]; n = n.parent {
			pinned[n] = true
		}
	}
	for b := range d.before.below() {
		if b.Pinned != "" || b.merged {
			pin(b)
		}
	}
	for at := range d.protected {
		if !plan.PinsParents(at) {
			continue
		}
		for ; at != "."; at = path.Dir(at) {
			if b := d.before.find(at); b.isDir() || b != nil && d.protected[at] {
				pin(b)
			}
		}
	}
	d.pinDirsIn(d.before, pinned)
}

func (d *diff) pinDirsIn(before *node, pinned map[*node]bool) {
	after := before.match
	for _, b := range before.entries() {
		switch a := after.child(b.name); {
		case !pinned[b]:
		case d.whyExcluded(b) != "":
			d.keep(b, after, d.whyExcluded(b))
		case a.isDir() && a.Pinned == "":
			pair(b, a)
			d.pinDirsIn(b, pinned)
		case plan.InGit(b.path):
			d.keep(b, after, whyProtected)
		default:
			d.leaveOut(b.path, "the folder stays, since it holds what a plan may not touch")
			d.setAside(nil, a)
			after.add(b.name, &node{Mode: b.Mode})
			pair(b, after.child(b.name))
			d.pinDirsIn(b, pinned)
		}
	}
}

// followMoves makes sure that half a move is not left out: a file that went to an
// excluded path stays where it was, and a moved placeholder does not become a new
// file.
func (d *diff) followMoves() {
	origins := d.byIdentity()
	var visit func(dir *node, excluded bool)
	visit = func(dir *node, excluded bool) {
		for _, a := range dir.Children {
			excluded := excluded || d.whyExcluded(a) != ""
			switch b := origins[a.id]; {
			case b == nil || b.path == a.path:
			case b.Pinned != "" && b.Pinned != whyMovedOut && a.Pinned == "":
				a.Pinned = "it stands for an entry that was not copied"
			case excluded && d.whyExcluded(b) == "" && d.after.find(b.path) == nil:
				b.Pinned = whyMovedOut
			}
			visit(a, excluded)
		}
	}
	visit(d.after, false)
}

const whyMovedOut = "it was moved to a path that is left out"

func (n *node) find(path string) *node {
	for name := range strings.SplitSeq(path, "/") {
		n = n.child(name)
	}
	return n
}

// restrict takes back the changes to excluded paths in the directory after, and
// matches what is in git's directories, where nothing counts as moved.
func (d *diff) restrict(after *node) {
	before := after.match
	for _, b := range before.entries() {
		switch a := after.child(b.name); {
		case b.match != nil:
		case d.whyExcluded(b) != "":
			d.keep(b, after, d.whyExcluded(b))
		case !plan.InGit(b.path):
		case a == nil && plan.IsSharedIndex(b.path): // the host's index may stay, and need it
			keepUnchanged(b, after)
		case sameType(b, a) && d.whyExcluded(a) == "":
			pair(b, a)
		case isGit(b) || leadsToGitData(b) || d.holdsExcluded(b): // half a repository is of no use
			d.keep(b, after, whyProtected)
		}
	}
	for _, a := range after.entries() {
		b := before.child(a.name)
		why := d.whyExcluded(a)
		if why == "" && leadsToGitData(a) {
			if a.match == nil {
				why = whyProtected
			} else {
				a.Mode = a.match.Mode
			}
		}
		switch {
		case a.unchanged:
		case why != "" && b != nil && !wanted(b):
			d.keep(b, after, why)
		case why != "":
			d.leaveOut(a.path, why)
			d.setAside(nil, a)
			discard(a)
		case a.isDir():
			d.restrict(a)
		}
	}
}

func (d *diff) holdsExcluded(dir *node) bool {
	for n := range dir.below() {
		if d.whyExcluded(n) != "" || leadsToGitData(n) {
			return true
		}
	}
	return false
}

// keep puts b, as it was, in the directory after.
func (d *diff) keep(b, after *node, why string) {
	a := after.child(b.name)
	if why != whyHidden && !d.sameTree(b, a) {
		d.leaveOut(join(after.path, b.name), why)
		d.setAside(b, a)
	}
	if a != nil {
		discard(a)
	}
	keepUnchanged(b, after)
}

// discard takes a out of the tree after.
func discard(a *node) {
	for _, child := range a.Children {
		discard(child)
	}
	if a.match != nil {
		a.match.match = nil
	}
	delete(a.parent.Children, a.name)
}

func keepUnchanged(b, after *node) {
	a := &node{Mode: b.Mode, Size: b.Size, Target: b.Target, unchanged: true}
	after.add(b.name, a)
	pair(b, a)
	for _, child := range b.Children {
		keepUnchanged(child, a)
	}
}

func (d *diff) sameTree(b, a *node) bool {
	switch {
	case a == nil || b == nil:
		return false
	case b.Pinned == whyHidden:
		return true
	case b.Pinned != "" && b.isDir(): // scanning a placeholder moves its change time
		return b.Staged == a.id && len(a.Children) == 0
	case b.Pinned != "":
		return untouched(b, a)
	case b.Mode.Perm() != a.Mode.Perm() || len(b.Children) != len(a.Children):
		return false
	case !b.isDir():
		return d.same(b, a)
	}
	for name, child := range b.Children {
		if !d.sameTree(child, a.child(name)) {
			return false
		}
	}
	return a.isDir()
}
