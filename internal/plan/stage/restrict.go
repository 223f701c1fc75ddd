package stage

import (
	"path"
	"strings"

	"sbx/internal/plan"
)

// barred returns why no plan may touch n, or "".
func (d *diff) barred(n *node) string {
	switch {
	case n == nil:
		return ""
	case n.Pinned != "":
		return n.Pinned
	case d.protected[n.path], plan.IsProtected(n.path) && !leadsToGitData(n), steersBareRepository(n),
		!n.isDir() && isGit(n), n.isLink() && plan.InGit(n.path):
		return whyProtected
	}
	return ""
}

func isGit(n *node) bool { return plan.InGit(path.Base(n.path)) }

// steersBareRepository reports whether git would take commands from n, as it
// does in any folder that is laid out like its own.
func steersBareRepository(n *node) bool {
	has := func(name string) bool { return n.parent.child(name) != nil }
	return (n.name == "commondir" || (n.name == "config" || n.name == "hooks") && has("objects") && has("refs")) && has("HEAD")
}

// anchor matches the folders that cannot have moved or gone: those of an overlay
// that are known in part, and those above something that must stay. What is
// protected by its name alone may go along with its folder.
func (d *diff) anchor() {
	pair(d.before, d.after)
	if d.before.Mode != d.after.Mode {
		d.leaveOut(".", "a plan cannot change the mode of its root")
	}
	d.followMoves()
	anchors := map[*node]bool{}
	hold := func(n *node) {
		for ; n != nil && !anchors[n]; n = n.parent {
			anchors[n] = true
		}
	}
	for b := range d.before.below() {
		if b.Pinned != "" || b.merged {
			hold(b)
		}
	}
	for at := range d.protected {
		if !plan.Anchors(at) {
			continue
		}
		for ; at != "."; at = path.Dir(at) {
			if b := d.before.find(at); b.isDir() || b != nil && d.protected[at] {
				hold(b)
			}
		}
	}
	d.anchorIn(d.before, anchors)
}

func (d *diff) anchorIn(before *node, anchors map[*node]bool) {
	after := before.match
	for _, b := range before.entries() {
		switch a := after.child(b.name); {
		case !anchors[b]:
		case d.barred(b) != "":
			d.keep(b, after, d.barred(b))
		case a.isDir() && a.Pinned == "":
			pair(b, a)
			d.anchorIn(b, anchors)
		case plan.InGit(b.path):
			d.keep(b, after, whyProtected)
		default:
			d.leaveOut(b.path, "the folder stays, since it holds what a plan may not touch")
			d.setAside(nil, a)
			after.add(b.name, &node{Mode: b.Mode})
			pair(b, after.child(b.name))
			d.anchorIn(b, anchors)
		}
	}
}

// followMoves sees to it that half a move is not left out: a file that went to
// a barred path stays where it was, and a placeholder is no new file elsewhere.
func (d *diff) followMoves() {
	origins := d.byIdentity()
	var visit func(dir *node, barred bool)
	visit = func(dir *node, barred bool) {
		for _, a := range dir.Children {
			barred := barred || d.barred(a) != ""
			switch b := origins[a.id]; {
			case b == nil || b.path == a.path:
			case b.Pinned != "" && b.Pinned != whyMovedOut && a.Pinned == "":
				a.Pinned = "it stands for an entry that was not copied"
			case barred && d.barred(b) == "" && d.after.find(b.path) == nil:
				b.Pinned = whyMovedOut
			}
			visit(a, barred)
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

// restrict takes back the changes to barred paths in the folder after, and
// matches what is in git's folders, where nothing counts as moved.
func (d *diff) restrict(after *node) {
	before := after.match
	for _, b := range before.entries() {
		switch a := after.child(b.name); {
		case b.match != nil:
		case d.barred(b) != "":
			d.keep(b, after, d.barred(b))
		case !plan.InGit(b.path):
		case a == nil && plan.IsSharedIndex(b.path): // the host's index may stay, and need it
			settle(b, after)
		case sameType(b, a) && d.barred(a) == "":
			pair(b, a)
		case isGit(b) || leadsToGitData(b) || d.holdsBarred(b): // half a repository is of no use
			d.keep(b, after, whyProtected)
		}
	}
	for _, a := range after.entries() {
		b := before.child(a.name)
		why := d.barred(a)
		if why == "" && leadsToGitData(a) {
			if a.match == nil {
				why = whyProtected
			} else {
				a.Mode = a.match.Mode
			}
		}
		switch {
		case a.settled:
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

func (d *diff) holdsBarred(dir *node) bool {
	for n := range dir.below() {
		if d.barred(n) != "" || leadsToGitData(n) {
			return true
		}
	}
	return false
}

// keep puts b, as it was, in the folder after.
func (d *diff) keep(b, after *node, why string) {
	a := after.child(b.name)
	if why != whyHidden && !d.sameTree(b, a) {
		d.leaveOut(join(after.path, b.name), why)
		d.setAside(b, a)
	}
	if a != nil {
		discard(a)
	}
	settle(b, after)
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

func settle(b, after *node) {
	a := &node{Mode: b.Mode, Size: b.Size, Target: b.Target, settled: true}
	after.add(b.name, a)
	pair(b, a)
	for _, child := range b.Children {
		settle(child, a)
	}
}

func (d *diff) sameTree(b, a *node) bool {
	switch {
	case a == nil || b == nil:
		return false
	case b.Pinned == whyHidden:
		return true
	case b.Pinned != "" && b.isDir(): // unlocking a placeholder moves its change time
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
