package apply

import (
	"encoding/binary"
	"io/fs"

	"sbx/internal/plan"
)

// An acl is a POSIX access control list as Linux stores it: a version, then
// eight bytes for each rule. A nil one is none.
type acl []byte

// acls are an entry's access list and, for a directory, its default list.
type acls struct{ access, inherited acl }

// allows returns the most that a mode may give in a directory whose default list is l.
func (l acl) allows() fs.FileMode {
	if l == nil {
		return fs.ModePerm
	}
	const groupTag, maskTag, otherTag = 0x04, 0x10, 0x20
	var group, other fs.FileMode
	for i := 4; i+8 <= len(l); i += 8 {
		rights := fs.FileMode(binary.LittleEndian.Uint16(l[i+2:]) & 7)
		switch binary.LittleEndian.Uint16(l[i:]) {
		case groupTag, maskTag: // a mask comes later, and stands for the group
			group = rights
		case otherTag:
			other = rights
		}
	}
	return 0o700 | group<<3 | other
}

// lists returns the access control lists of n.
func (sim *simulation) lists(n *node) (acls, error) {
	if n.task != nil {
		return n.task.lists, nil
	}
	if n.lists == nil {
		var lists acls
		err := sim.disk.at(n.origin, func(e entry) (err error) {
			lists, err = e.lists()
			return err
		})
		if err != nil {
			return acls{}, err
		}
		n.lists = &lists
	}
	return *n.lists, nil
}

// inherit gives task the lists of the entry old that it rewrites, or else what it
// would get if it were made in parent rather than in staging. Without its list, a
// mode's group bits would go to the whole group.
func (sim *simulation) inherit(task *buildTask, parent, old *node) (err error) {
	if task.Action == plan.MakeLink {
		return nil
	}
	if old != nil {
		task.lists, err = sim.lists(old)
		return err
	}
	above, err := sim.lists(parent)
	task.lists.access = above.inherited
	if task.Action == plan.MakeDir {
		task.lists.inherited = above.inherited
	}
	task.Mode &^= fs.ModePerm &^ above.inherited.allows()
	return err
}

// forGroup returns the mode for e, which was meant to have the group gid. If it
// could not be given that, the group that it has gets no more than anyone.
func (e entry) forGroup(gid int, mode fs.FileMode) fs.FileMode {
	if gid < 0 {
		return mode
	}
	if now, err := e.stat(); err == nil && now.gid == gid {
		return mode
	}
	return mode &^ (0o070 &^ (mode << 3))
}
