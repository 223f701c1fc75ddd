package apply

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
)

// clone copies an entry, with all that is in it, to another file system.
func clone(ctx context.Context, from, to entry) error {
	i, err := from.stat()
	if err != nil {
		return err
	}
	switch i.Mode.Type() {
	case 0:
		err = cloneFile(ctx, from, to)
	case fs.ModeDir:
		err = cloneFolder(ctx, from, to)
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
	if err := to.setLists(i.Mode.Type(), acls{}); err != nil { // those that its new folder handed down
		return err
	}
	copyAttributes(from, to)
	if now, err := to.stat(); err != nil || now.uid != i.uid || now.gid != i.gid {
		i.Mode &^= fs.ModeSetuid | fs.ModeSetgid // they would lend out someone else's rights
	}
	return to.dress(to.forGroup(i.gid, i.Mode), time.Unix(0, i.Modified))
}

func cloneFolder(ctx context.Context, from, to entry) error {
	if err := to.mkdir(); err != nil {
		return err
	}
	folder, err := to.open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer folder.Close()
	return from.each(func(e entry) error { return clone(ctx, e, to.sys.in(folder, e.name)) })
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
	_, err = io.Copy(w, interruptible{ctx, r})
	return errors.Join(err, w.Close())
}
