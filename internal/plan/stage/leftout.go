package stage

import (
	"errors"
	"os"
	"path"

	"sbx/internal/fstree"
)

// setAside notes what a holds that differs from b, which may be nil. It must be
// called before a is discarded.
func (d *diff) setAside(b, a *node) {
	switch {
	case a == nil || a.unchanged || a.Pinned == whyHidden || a.Pinned == whyDeep:
	case a.isDir():
		for _, child := range a.entries() {
			d.setAside(b.child(child.name), child)
		}
	case a.isFile() && a.Size == 0 && a.Pinned != "": // a placeholder
	case (a.isFile() || a.isLink()) && !d.same(b, a):
		d.unplanned = append(d.unplanned, a)
	}
}

// setSafePaths gives all that is in dir the path that it would be kept at. That
// differs for what git would obey, were a shell's prompt to run it in there.
func setSafePaths(dir *node) {
	for _, n := range dir.Children {
		n.safePath = n.path
		if dir.safePath != dir.path {
			n.safePath = join(dir.safePath, n.name)
		}
		if isGit(n) && !n.isDir() || n.name == "config" && dir.name == ".git" || configuresBareRepository(n) {
			n.safePath += ".left-out"
		}
		setSafePaths(n)
	}
}

// saveUnplanned copies the entries that were set aside into dir, which it makes
// only if there are any.
func (d *diff) saveUnplanned(dir string) error {
	if err := os.RemoveAll(dir); err != nil || len(d.unplanned) == 0 {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	// Links come last, so that nothing is written through one.
	for _, links := range []bool{false, true} {
		for _, n := range d.unplanned {
			if n.isLink() == links {
				err = errors.Join(err, d.saveOne(root, n))
			}
		}
	}
	return err
}

func (d *diff) saveOne(root *os.Root, n *node) error {
	if err := root.MkdirAll(path.Dir(n.safePath), 0o755); err != nil {
		return err
	}
	if n.isLink() {
		return root.Symlink(n.Target, n.safePath)
	}
	from, err := d.openAfter(n)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := root.OpenFile(n.safePath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, n.Mode.Perm()|0o600)
	if err != nil {
		return err
	}
	return errors.Join(fstree.CopyFile(d.ctx, to, from), to.Close())
}
