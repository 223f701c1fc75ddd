package plan

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fstree/mountinfo"
)

// An access is a set of permissions, as access(2) takes them.
type access uint32

const (
	toEnter access = unix.X_OK
	toWrite access = unix.W_OK
	toRead  access = unix.R_OK
)

// need fails unless the user will have that access to n, which is at the path at.
func (c *checker) need(n *node, at string, want access) error {
	for _, a := range [...]struct {
		access
		verb string
	}{{toEnter, "enter"}, {toRead, "read"}, {toWrite, "change"}} {
		if want&a.access != 0 && !c.may(n, a.access) {
			return fault("if it is yours, put a chmod before this operation", "you have no permission to %s %s", a.verb, quote(at))
		}
	}
	return nil
}

// may asks the kernel where it can, which knows of groups, access control lists
// and read-only mounts. What the plan made or gave a mode is the user's own.
func (c *checker) may(n *node, a access) bool {
	if c.policy.Verbatim && n.mode.IsDir() && n.mode&0o700 != 0o700 && c.owns(n) {
		return true // package apply opens it for as long as it must
	}
	if n.origin == "" || n.mode != n.stamp.Mode {
		return c.user == 0 || access(n.mode>>6)&a != 0
	}
	if n.asked&a == 0 {
		n.asked |= a
		err := unix.Access(filepath.Join(c.root.Name(), n.origin), uint32(a))
		if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, unix.EROFS) {
			n.granted |= a
		}
	}
	return n.granted&a != 0
}

func (c *checker) owns(n *node) bool { return c.user == 0 || n.origin == "" || n.owner == c.user }

// detachable fails if the kernel would not let a location's node leave its directory.
func (c *checker) detachable(p location) error {
	if p.node.volume != p.dir.volume {
		return mountPoint(p.path)
	}
	if p.dir.mode&fs.ModeSticky != 0 && !c.owns(p.dir) && !c.owns(p.node) {
		return fault("ask its owner", "%s belongs to another user, in a folder with the sticky bit", quote(p.path))
	}
	return c.need(p.dir, path.Dir(p.path), toWrite)
}

func mountPoint(at string) error {
	return fault("name the files in it instead", "%s is a mount point", quote(at))
}

// A volume is a part of the tree within which things can be renamed.
type volume struct {
	device uint64
	mount  string
}

// mountsBelow returns the mount points in root, relative to it. Only Linux lists
// them, and only there can one have the device of the directory around it.
func mountsBelow(root string) map[string]bool {
	table, _ := mountinfo.Read()
	root, _ = filepath.Abs(root)
	if resolved, err := filepath.EvalSymlinks(root); err == nil {
		root = resolved
	}
	mounts := map[string]bool{}
	for _, point := range table.Below(root) {
		mounts[strings.TrimPrefix(point[len(root):], "/")] = true
	}
	return mounts
}
