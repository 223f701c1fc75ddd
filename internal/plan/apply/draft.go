package apply

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"sbx/internal/plan"
)

// A node is an entry as it will be after the changes drafted so far.
type node struct {
	info           // as first seen, but for its Mode
	origin   place // where it is before the first change
	parent   *node
	name     string
	children map[string]*node // those looked up so far; nil for a free name
	want     fs.FileMode      // the mode to end with
	order    *order           // how to build it, if it is new
	lists    *acls            // once they have been read
	taken    bool
	opened   bool
}

func (n *node) place() place {
	if n.parent == nil {
		return n.origin
	}
	return n.parent.place().join(n.name)
}

func (n *node) set(name string, child *node) {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	n.children[name] = child
	if child != nil {
		child.parent, child.name = n, name
	}
}

// A draft plays a transaction through on a model of the tree and the hold,
// which it fills in from the disk as needed.
type draft struct {
	disk      areas
	tops      map[place]*node
	operation int

	history  []change // what was asked for
	changes  []change // the same, with read-only folders opened up and closed again
	orders   []*order
	folders  []*node // those opened
	names    map[place]string
	replaced map[place]*node
}

func newDraft(disk areas) (*draft, error) {
	root, err := disk.stat(tree)
	private := info{Stamp: plan.Stamp{Exists: true, Mode: fs.ModeDir | 0o700}}
	return &draft{
		disk: disk,
		tops: map[place]*node{
			tree: {info: root, origin: tree, want: root.Mode},
			hold: {info: private, origin: hold, opened: true},
		},
		names:    map[place]string{},
		replaced: map[place]*node{},
	}, err
}

// find returns the node at p, or nil.
func (d *draft) find(p place) (*node, error) {
	if p == tree || p == hold {
		return d.tops[p], nil
	}
	parent, err := d.find(p.parent())
	if parent == nil {
		return nil, err
	}
	return d.child(parent, p.name())
}

func (d *draft) child(parent *node, name string) (*node, error) {
	if n, known := parent.children[name]; known || parent.order != nil || !parent.Mode.IsDir() {
		return n, nil
	}
	origin := parent.origin.join(name)
	i, err := d.disk.stat(origin)
	if !i.Exists {
		return nil, err
	}
	n := &node{info: i, origin: origin, want: i.Mode}
	parent.set(name, n)
	return n, nil
}

// open notes a folder's time, and makes it writable until the end.
func (d *draft) open(n *node) {
	if n.opened || !n.Mode.IsDir() {
		return
	}
	n.opened = true
	d.folders = append(d.folders, n)
	if n.locked() {
		d.chmod(n, n.Mode|0o700)
	}
}

func (d *draft) add(n *node, c change) {
	c.From, c.Was, c.operation = n.place(), n.Mode, d.operation
	if !n.taken && !n.origin.held() {
		c.expect = n.info
	}
	n.taken = true
	d.changes = append(d.changes, c)
}

func (d *draft) chmod(n *node, mode fs.FileMode) {
	if mode != n.Mode {
		d.add(n, change{Mode: mode})
		n.Mode = mode
	}
}

// setMode leaves a folder's mode for the end, since it may forbid later changes.
func (d *draft) setMode(n *node, mode fs.FileMode) {
	n.want = mode
	if n.Mode.IsDir() {
		d.open(n)
	} else {
		d.chmod(n, mode)
	}
}

// move takes n to a free name in the folder parent.
func (d *draft) move(n, parent *node, name string) {
	d.open(n.parent)
	d.open(parent)
	d.open(n) // moving a folder rewrites its ".."
	to := parent.place().join(name)
	if parent.origin == hold {
		d.names[to] = n.name
	} else if n.parent.origin == hold {
		d.names[n.place()] = name
	}
	d.add(n, change{To: to, Home: n.parent.want})
	d.history = append(d.history, d.changes[len(d.changes)-1])
	n.parent.set(n.name, nil)
	parent.set(name, n)
}

// stow takes n out of the tree.
func (d *draft) stow(n *node, kind string) {
	d.move(n, d.tops[hold], slot(kind, len(d.changes)).name())
}

// finish closes the folders again, innermost first, and fills in the journal.
func (d *draft) finish(j *journal) {
	d.operation = 0
	j.Before, j.Names = map[place]int64{}, d.names
	var closing []*node
	for _, n := range d.folders {
		if n.order == nil {
			j.Before[n.origin] = n.Modified
		}
		if n.want != n.Mode {
			closing = append(closing, n)
		}
	}
	slices.SortFunc(closing, func(a, b *node) int { return cmp.Compare(b.place(), a.place()) })
	for _, n := range closing {
		d.chmod(n, n.want)
	}
	j.Changes = d.changes
}

// follow drafts one step of a plan.
func (d *draft) follow(step plan.Step) error {
	d.operation = step.Operation
	switch step.Action {
	case plan.MakeDir, plan.MakeFile, plan.MakeLink:
		return d.make(&order{Step: step}, step.Path)
	}
	n, err := d.source(step)
	if err != nil {
		return err
	}
	switch step.Action {
	case plan.CopyFile:
		return d.make(&order{Step: step, source: n}, step.To)
	case plan.Rename:
		parent, name, err := d.vacancy(step.To)
		if err != nil {
			return err
		}
		if strings.HasPrefix(step.To, step.Path+"/") {
			return fmt.Errorf("%q cannot move into itself", step.Path)
		}
		d.move(n, parent, name)
	case plan.Remove:
		d.replaced[n.place()] = n
		d.stow(n, oldEntry)
	case plan.SetMode:
		mode := n.Mode.Type() | step.Mode&^fs.ModeType
		if n.order != nil && n.Mode.IsRegular() {
			n.order.Mode = mode
			return nil
		}
		if n.Mode.IsDir() {
			mode |= n.want & fs.ModeSetgid // as chmod(1) does
		}
		d.history = append(d.history, change{From: n.place(), Was: n.want, Mode: mode})
		d.setMode(n, mode)
	default:
		return fmt.Errorf("unknown action %q", step.Action)
	}
	return nil
}

// source returns what a step works on.
func (d *draft) source(step plan.Step) (*node, error) {
	if err := checkPath(step.Path); err != nil {
		return nil, err
	}
	n, err := d.find(inTree(step.Path))
	switch {
	case err != nil:
		return nil, err
	case n == nil,
		step.Was != 0 && step.Was.Type() != n.Mode.Type(),
		step.Action == plan.CopyFile && !n.Mode.IsRegular(),
		step.Action == plan.SetMode && n.Mode.Type() == fs.ModeSymlink:
		return nil, changed(inTree(step.Path))
	}
	return n, nil
}

// vacancy returns the folder and the name of a path that must be free.
func (d *draft) vacancy(path string) (*node, string, error) {
	if err := checkPath(path); err != nil {
		return nil, "", err
	}
	p := inTree(path)
	parent, err := d.find(p.parent())
	if err != nil {
		return nil, "", err
	}
	if parent == nil || !parent.Mode.IsDir() {
		return nil, "", changed(p.parent())
	}
	n, err := d.child(parent, p.name())
	if n != nil {
		err = changed(p)
	}
	return parent, p.name(), err
}

func checkPath(path string) error {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." {
			return fmt.Errorf("%q is not a clean path inside the root", path)
		}
	}
	return nil
}
