package apply

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"sbx/internal/plan"
)

// A node is an entry as it will be after the changes simulated so far.
type node struct {
	info              // as first seen, but for its Mode
	origin   location // where it is before the first change
	parent   *node
	name     string
	children map[string]*node // those looked up so far; nil for a free name
	want     fs.FileMode      // the mode to end with
	task     *buildTask       // how to build it, if it is new
	lists    *acls            // once they have been read
	taken    bool
	opened   bool
}

func (n *node) location() location {
	if n.parent == nil {
		return n.origin
	}
	return n.parent.location().join(n.name)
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

// A simulation runs a transaction on a model of the tree and of staging, which it
// fills in from the disk as needed.
type simulation struct {
	disk      areas
	tops      map[location]*node
	operation int

	history  []change // what was asked for
	changes  []change // the same, with the chmods that read-only directories need
	tasks    []*buildTask
	dirs     []*node // those made writable
	names    map[location]string
	replaced map[location]*node
}

func newSimulation(disk areas) (*simulation, error) {
	root, err := disk.stat(tree)
	private := info{Stamp: plan.Stamp{Exists: true, Mode: fs.ModeDir | 0o700}}
	return &simulation{
		disk: disk,
		tops: map[location]*node{
			tree:    {info: root, origin: tree, want: root.Mode},
			staging: {info: private, origin: staging, opened: true},
		},
		names:    map[location]string{},
		replaced: map[location]*node{},
	}, err
}

// find returns the node at p, or nil.
func (sim *simulation) find(p location) (*node, error) {
	if p == tree || p == staging {
		return sim.tops[p], nil
	}
	parent, err := sim.find(p.parent())
	if parent == nil {
		return nil, err
	}
	return sim.child(parent, p.name())
}

func (sim *simulation) child(parent *node, name string) (*node, error) {
	if n, known := parent.children[name]; known || parent.task != nil || !parent.Mode.IsDir() {
		return n, nil
	}
	origin := parent.origin.join(name)
	i, err := sim.disk.stat(origin)
	if !i.Exists {
		return nil, err
	}
	n := &node{info: i, origin: origin, want: i.Mode}
	parent.set(name, n)
	return n, nil
}

// makeWritable notes a directory's time, and makes it writable until the end.
func (sim *simulation) makeWritable(n *node) {
	if n.opened || !n.Mode.IsDir() {
		return
	}
	n.opened = true
	sim.dirs = append(sim.dirs, n)
	if n.readOnly() {
		sim.chmod(n, n.Mode|0o700)
	}
}

func (sim *simulation) add(n *node, c change) {
	c.From, c.Was, c.operation = n.location(), n.Mode, sim.operation
	if !n.taken && !n.origin.inStaging() {
		c.expect = n.info
	}
	n.taken = true
	sim.changes = append(sim.changes, c)
}

func (sim *simulation) chmod(n *node, mode fs.FileMode) {
	if mode != n.Mode {
		sim.add(n, change{Mode: mode})
		n.Mode = mode
	}
}

// setMode leaves a directory's mode for the end, since it may forbid later changes.
func (sim *simulation) setMode(n *node, mode fs.FileMode) {
	n.want = mode
	if n.Mode.IsDir() {
		sim.makeWritable(n)
	} else {
		sim.chmod(n, mode)
	}
}

// move takes n to a free name in the directory parent.
func (sim *simulation) move(n, parent *node, name string) {
	sim.makeWritable(n.parent)
	sim.makeWritable(parent)
	sim.makeWritable(n) // moving a directory rewrites its ".."
	to := parent.location().join(name)
	if parent.origin == staging {
		sim.names[to] = n.name
	} else if n.parent.origin == staging {
		sim.names[n.location()] = name
	}
	sim.add(n, change{To: to, Home: n.parent.want})
	sim.history = append(sim.history, sim.changes[len(sim.changes)-1])
	n.parent.set(n.name, nil)
	parent.set(name, n)
}

// moveToStaging takes n out of the tree.
func (sim *simulation) moveToStaging(n *node, kind string) {
	sim.move(n, sim.tops[staging], slot(kind, len(sim.changes)).name())
}

// finish gives directories their final modes, innermost first, and fills in the
// journal.
func (sim *simulation) finish(j *journal) {
	sim.operation = 0
	j.Before, j.Names = map[location]int64{}, sim.names
	var closing []*node
	for _, n := range sim.dirs {
		if n.task == nil {
			j.Before[n.origin] = n.Modified
		}
		if n.want != n.Mode {
			closing = append(closing, n)
		}
	}
	slices.SortFunc(closing, func(a, b *node) int { return cmp.Compare(b.location(), a.location()) })
	for _, n := range closing {
		sim.chmod(n, n.want)
	}
	j.Changes = sim.changes
}

// follow simulates one step of a plan.
func (sim *simulation) follow(step plan.Step) error {
	sim.operation = step.Operation
	switch step.Action {
	case plan.MakeDir, plan.MakeFile, plan.MakeLink:
		return sim.make(&buildTask{Step: step}, step.Path)
	}
	n, err := sim.source(step)
	if err != nil {
		return err
	}
	switch step.Action {
	case plan.CopyFile:
		return sim.make(&buildTask{Step: step, source: n}, step.To)
	case plan.Rename:
		parent, name, err := sim.freeName(step.To)
		if err != nil {
			return err
		}
		if strings.HasPrefix(step.To, step.Path+"/") {
			return fmt.Errorf("%q cannot move into itself", step.Path)
		}
		sim.move(n, parent, name)
	case plan.Remove:
		sim.replaced[n.location()] = n
		sim.moveToStaging(n, oldPrefix)
	case plan.SetMode:
		mode := n.Mode.Type() | step.Mode&^fs.ModeType
		if n.task != nil && n.Mode.IsRegular() {
			n.task.Mode = mode
			return nil
		}
		if n.Mode.IsDir() {
			mode |= n.want & fs.ModeSetgid // as chmod(1) does
		}
		sim.history = append(sim.history, change{From: n.location(), Was: n.want, Mode: mode})
		sim.setMode(n, mode)
	default:
		return fmt.Errorf("unknown action %q", step.Action)
	}
	return nil
}

// source returns what a step works on.
func (sim *simulation) source(step plan.Step) (*node, error) {
	if err := checkPath(step.Path); err != nil {
		return nil, err
	}
	n, err := sim.find(inTree(step.Path))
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

// freeName returns the directory and the name of a path that must be free.
func (sim *simulation) freeName(path string) (*node, string, error) {
	if err := checkPath(path); err != nil {
		return nil, "", err
	}
	p := inTree(path)
	parent, err := sim.find(p.parent())
	if err != nil {
		return nil, "", err
	}
	if parent == nil || !parent.Mode.IsDir() {
		return nil, "", changed(p.parent())
	}
	n, err := sim.child(parent, p.name())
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
