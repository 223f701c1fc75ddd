package stage

import (
	"io/fs"
	"slices"
	"strconv"
	"time"

	"sbx/internal/fstree"
	"sbx/internal/plan"
)

// A planner lists operations by carrying them out on the tree before. A node of
// that tree has its present place in parent and name, and its real one in path.
type planner struct {
	*diff
	operations []plan.Operation
	base       plan.Base
	placed     map[*node]bool        // by node after; false while it waits for its place
	modes      map[*node]fs.FileMode // of the directories that had to be made writable
	made       map[*node]bool        // the nodes that the plan adds
	movedAside int
}

// order returns the operations that turn the tree before into the tree after.
func (d *diff) order() ([]plan.Operation, plan.Base) {
	p := &planner{diff: d, base: plan.Base{}, placed: map[*node]bool{d.after: true},
		modes: map[*node]fs.FileMode{}, made: map[*node]bool{}}
	for a := range d.after.below() {
		p.place(a)
	}
	p.deleteRest(d.before)
	// Modes come last and from the inside out, since they may make a directory read-only.
	for _, a := range slices.Backward(slices.Collect(d.after.below())) {
		if !a.isLink() && p.mode(a.match) != a.Mode.Perm() {
			p.chmod(a.match, a.Mode.Perm())
		}
	}
	return p.operations, p.base
}

// where returns the path that n has at this point of the plan.
func where(n *node) string {
	if n.parent == nil {
		return ""
	}
	return join(where(n.parent), n.name)
}

func (p *planner) emit(op plan.Operation) { p.operations = append(p.operations, op) }

// place brings a to its path, with its content. Its directories are placed first,
// so what is placed never moves again.
func (p *planner) place(a *node) {
	if _, begun := p.placed[a]; begun {
		return
	}
	p.place(a.parent)
	if _, begun := p.placed[a]; begun {
		return // it stood in its own directory's way
	}
	p.placed[a] = false
	b, dir := a.match, a.parent.match
	if b == nil || dir.child(a.name) != b {
		overwrite := p.freeName(dir, a)
		if b == nil {
			p.create(dir, a, overwrite)
		} else {
			p.move(b, dir, a.name, overwrite)
		}
	}
	if b != nil && !a.isDir() && !p.same(b, a) {
		p.addToBase(b)
		if plan.IsIndex(a.path) {
			p.addSharedToBase(a)
		}
		p.create(dir, a, true)
	}
	p.placed[a] = true
}

// freeName frees a's name in dir, unless a can simply overwrite what is there.
func (p *planner) freeName(dir, a *node) (overwrite bool) {
	switch other := dir.child(a.name); {
	case other == nil && a.isDir() && plan.InGit(dir.path): // a fetch may well make the same directory
	case other == nil:
		p.addAbsenceToBase(dir, a.name)
	case other.match != nil && !p.waits(other.match):
		p.place(other.match)
		if dir.child(a.name) == other {
			p.moveAside(other)
		}
	case wanted(other):
		p.moveAside(other)
	case other.isDir() || a.isDir():
		p.remove(other)
	default:
		p.addToBase(other)
		return true
	}
	return false
}

// waits reports whether a, or a directory above it, is waiting for its place.
func (p *planner) waits(a *node) bool {
	for ; a != nil; a = a.parent {
		if placed, begun := p.placed[a]; begun && !placed {
			return true
		}
	}
	return false
}

// wanted reports whether b, or anything in it, is part of the tree after.
func wanted(b *node) bool {
	for _, child := range b.Children {
		if wanted(child) {
			return true
		}
	}
	return b.match != nil
}

// moveAside moves b aside, which breaks a cycle of moves.
func (p *planner) moveAside(b *node) {
	for {
		p.movedAside++
		name := ".sbx-moving-" + strconv.Itoa(p.movedAside)
		if b.parent.child(name) == nil && b.parent.match.child(name) == nil {
			p.addAbsenceToBase(b.parent, name)
			p.move(b, b.parent, name, false)
			return
		}
	}
}

func (p *planner) move(b, dir *node, name string, overwrite bool) {
	p.addToBase(b)
	p.makeWritable(b.parent)
	p.makeWritable(dir)
	if b.parent != dir {
		p.makeWritable(b) // its ".." is rewritten
	}
	p.emit(plan.Operation{Op: plan.Move, Path: where(b), To: join(where(dir), name), Overwrite: overwrite})
	delete(b.parent.Children, b.name)
	dir.add(name, b)
}

func (p *planner) create(dir, a *node, overwrite bool) {
	p.makeWritable(dir)
	op, mode := plan.Operation{Path: a.path, Overwrite: overwrite}, a.Mode.Perm()
	switch {
	case a.isDir():
		mode |= 0o700
		op.Op, op.Mode = plan.Mkdir, &mode
	case a.isLink():
		op.Op, op.To = plan.Symlink, a.Target
	default:
		op.Op, op.Mode, op.Blob, op.ModTime = plan.Write, &mode, p.store(a), time.Unix(0, a.Modified).UTC()
	}
	p.emit(op)
	b := &node{Mode: a.Mode.Type() | mode}
	p.made[b] = true
	dir.add(a.name, b)
	pair(b, a)
}

// deleteRest deletes what is left in dir that the tree after does not have.
func (p *planner) deleteRest(dir *node) {
	for _, b := range dir.entries() {
		if b.match == nil {
			p.remove(b)
		} else {
			p.deleteRest(b)
		}
	}
}

func (p *planner) remove(b *node) {
	p.makeWritable(b.parent)
	p.makeWritable(b)
	p.addAllToBase(b)
	p.emit(plan.Operation{Op: plan.Delete, Path: where(b), Recursive: len(b.Children) > 0})
	delete(b.parent.Children, b.name)
}

// makeWritable makes a directory writable, as the command must have done.
func (p *planner) makeWritable(b *node) {
	if b.isDir() && b.parent != nil && p.mode(b)&0o700 != 0o700 {
		p.chmod(b, p.mode(b)|0o700)
	}
}

func (p *planner) mode(b *node) fs.FileMode {
	if mode, ok := p.modes[b]; ok {
		return mode
	}
	return b.Mode.Perm()
}

func (p *planner) chmod(b *node, mode fs.FileMode) {
	p.addToBase(b)
	p.modes[b] = mode
	if b.isDir() {
		mode |= b.Mode & (fs.ModeSetgid | fs.ModeSticky)
	}
	p.emit(plan.Operation{Op: plan.Chmod, Path: where(b), Mode: &mode})
}

// addToBase notes that the plan holds only while b is as it was at staging.
func (p *planner) addToBase(b *node) {
	if !p.made[b] {
		p.base[b.path] = b.baseStamp()
	}
}

func (p *planner) addAbsenceToBase(dir *node, name string) {
	path := join(dir.path, name)
	if _, known := p.base[path]; !known && !p.made[dir] {
		p.base[path] = plan.Stamp{}
	}
}

// addAllToBase covers all that goes with b, so that a file which the host has put
// in a deleted directory is a conflict and not a loss.
func (p *planner) addAllToBase(b *node) {
	p.addToBase(b)
	if !b.isDir() {
		return
	}
	for _, child := range b.Children {
		p.addAllToBase(child)
	}
	dir, err := p.host.OpenFile(b.path, fstree.ReadFlags, 0)
	if err != nil {
		return // then its own stamp no longer holds
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1) // likewise
	for _, name := range names {
		p.addAbsenceToBase(b, name)
	}
}
