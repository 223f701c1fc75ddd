package stage

import (
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/plan"
)

// filterNew leaves out what a plan may keep but not create, such as a link out of the
// root. It needs the matches, to tell what is new.
func (d *diff) filterNew() {
	const special = fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky
	for a := range d.after.below() {
		b := a.match
		var had fs.FileMode
		if b != nil {
			had = b.Mode
		} else if a.isDir() {
			had = a.parent.Mode & fs.ModeSetgid // the kernel hands it down
		}
		if a.isLink() && !a.unchanged && (!stays(a) || !d.same(b, a)) {
			a.Target = d.relativeTarget(a)
		}
		switch {
		case a.unchanged:
		case a.isLink() && d.policy.LinksProgram(a.parent.path, a.Target):
		case a.isLink() && leadsOut(a) && (!stays(a) || !d.same(b, a)):
			d.drop(a, "the link points out of the root")
		case a.isLink() && leadsOut(a) && !path.IsAbs(a.Target) && destination(a) != destination(b):
			d.leaveOut(a.path, "the link is deleted, since the move of its folder would turn it out of the root")
			discard(a)
		case a.isFile() && a.Size > d.space && a.used < a.Size/16 && !d.same(b, a):
			// Real data is never dropped: it fails in store, and the stage stays.
			d.drop(a, "it is nearly all holes, and larger than the free space")
		case a.Mode&special&^had != 0:
			d.leaveOut(a.path, "a plan sets no set-id or sticky bit; the rest of the change is kept")
		}
	}
}

// relativeTarget returns a link's target, made relative if it names a place in the
// root by its full path.
func (d *diff) relativeTarget(link *node) string {
	if !strings.HasPrefix(link.Target+"/", d.host.Name()+"/") || slices.Contains(strings.Split(link.Target, "/"), "..") {
		return link.Target
	}
	target, err := filepath.Rel(filepath.Join(d.host.Name(), link.parent.path), link.Target)
	if err != nil {
		return link.Target
	}
	return target
}

// stays reports whether a has the name that it had, in the same directory.
func stays(a *node) bool {
	return a.match != nil && a.match.name == a.name && a.match.parent == a.parent.match
}

// destination is where a link leads, going by its text.
func destination(link *node) string { return path.Join(path.Dir(link.path), link.Target) }

func leadsOut(link *node) bool {
	return path.IsAbs(link.Target) || strings.HasPrefix(destination(link)+"/", "../")
}

// drop takes the file or link a out of the tree after. What it came from, and
// what it replaced, stay if their places are free.
func (d *diff) drop(a *node, why string) {
	d.leaveOut(a.path, why)
	d.setAside(nil, a)
	discard(a)
	for _, b := range []*node{a.match, a.parent.match.child(a.name)} {
		if b != nil && b.match == nil && !b.isDir() && b.parent.match != nil && b.parent.match.child(b.name) == nil {
			keepUnchanged(b, b.parent.match)
		}
	}
}

// withoutRefused leaves out the new files and links that the dry run refuses, which
// follows chains of links and knows the user's rights.
// Nothing depends on those. After a conflict with the host, the plan stays whole.
func (d *diff) withoutRefused(p *plan.Plan, problems plan.Problems) {
	refused := map[int]string{}
	for _, problem := range problems {
		if problem.Operation == 0 {
			return
		}
		refused[problem.Operation-1] = problem.Cause
	}
	kept := p.Operations[:0]
	for i, o := range p.Operations {
		if why, ok := refused[i]; ok && (o.Op == plan.Write || o.Op == plan.Symlink) {
			d.leaveOut(o.Path, why)
			d.setAside(nil, d.after.find(o.Path))
		} else {
			kept = append(kept, o)
		}
	}
	p.Operations = kept
}
