package apply

import (
	"encoding/binary"
	"io/fs"

	"sbx/internal/plan"
)

// An acl is a POSIX access control list as Linux stores it: a version, then
// eight bytes for each rule. A nil one is none.
type acl []byte

// acls are an entry's own list, and the one that a folder hands down.
type acls struct{ access, handedDown acl }

// allows returns the most that a mode may give under a folder that hands down l.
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
func (d *draft) lists(n *node) (acls, error) {
	if n.order != nil {
		return n.order.lists, nil
	}
	if n.lists == nil {
		var lists acls
		err := d.disk.at(n.origin, func(e entry) (err error) {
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

// inherit gives o the lists of the entry old that it rewrites, or else what it
// would get if it were made in parent rather than in the hold. Without its list,
// a mode's group bits would go to the whole group.
func (d *draft) inherit(o *order, parent, old *node) (err error) {
	if o.Action == plan.MakeLink {
		return nil
	}
	if old != nil {
		o.lists, err = d.lists(old)
		return err
	}
	above, err := d.lists(parent)
	o.lists.access = above.handedDown
	if o.Action == plan.MakeDir {
		o.lists.handedDown = above.handedDown
	}
	o.Mode &^= fs.ModePerm &^ above.handedDown.allows()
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
