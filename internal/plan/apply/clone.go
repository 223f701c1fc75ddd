package apply

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"sbx/internal/fstree"
)

// clone copies an entry, with all that is in it, to another file system. It makes a
// backup, so unlike fstree.Copy it keeps owners, extended attributes and special files,
// reads every byte, and fails where that would leave a placeholder.
func clone(ctx context.Context, from, to entry) error {
	i, err := from.stat()
	if err != nil {
		return err
	}
	switch i.Mode.Type() {
	case 0:
		err = cloneFile(ctx, from, to)
	case fs.ModeDir:
		err = cloneDir(ctx, from, to)
	case fs.ModeSymlink:
		var target string
		if target, err = from.readlink(); err == nil {
			err = to.symlink(target)
		}
	default:
		err = makeSpecial(to, i.Mode)
	}
	if err != nil {
		return err
	}
	to.setOwner(i.uid, i.gid)
	if err := to.setLists(i.Mode.Type(), acls{}); err != nil { // drop those that it inherited
		return err
	}
	copyAttributes(from, to, "")
	if now, err := to.stat(); err != nil || now.uid != i.uid || now.gid != i.gid {
		i.Mode &^= fs.ModeSetuid | fs.ModeSetgid // they would lend out someone else's rights
	}
	return to.setMetadata(to.forGroup(i.gid, i.Mode), time.Unix(0, i.Modified))
}

func cloneDir(ctx context.Context, from, to entry) error {
	if err := to.mkdir(); err != nil {
		return err
	}
	opened, err := to.open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer opened.Close()
	return from.each(func(e entry) error { return clone(ctx, e, to.sys.in(opened, e.name)) })
}

func cloneFile(ctx context.Context, from, to entry) error {
	r, err := from.open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer r.Close()
	w, err := to.create()
	if err != nil {
		return err
	}
	to.sys.beforeWrite()
	return errors.Join(fstree.CopyStream(ctx, w, r), w.Close())
}
