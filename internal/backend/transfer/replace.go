package transfer

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
)

// An opened path is a name in a directory of the host.
type opened struct {
	*tree
	dir     fstree.Dir
	name    string
	outside bool // only the file is mounted, and not dir
}

// read returns what is there now. Its content is "" if there is nothing.
func (o opened) read(path string) (info fstree.Info, _ wire.Name, err error) {
	var target string
	switch info, err = o.dir.Lstat(o.name); {
	case errors.Is(err, fs.ErrNotExist):
		return info, "", nil
	case err != nil:
	case info.Mode.IsRegular():
		return info, fileContent(path, func() (*os.File, error) { return o.dir.OpenFile(o.name) }), nil
	case info.Mode.Type() == fs.ModeSymlink:
		target, err = o.dir.Readlink(o.name)
	}
	return info, content(info.Mode, "", target), err
}

// replace puts c in the place of old, which is zero for nothing. It first makes
// the new entry beside it, so that a failure leaves the old one.
func (o opened) replace(ctx context.Context, c received, old fstree.Info) (err error) {
	var temporary string
	switch {
	case c.Gone, c.Mode.IsDir():
	case c.isFile():
		temporary, err = writeTemporary(o.dir, func(to *os.File) error { return c.copyTo(ctx, to) })
	default:
		temporary = temporaryName()
		err = unix.Symlinkat(string(c.Target), o.dir.Fd(), temporary)
	}
	if err == nil {
		err = o.swap(c, old, temporary)
	}
	if err != nil && temporary != "" {
		_ = unix.Unlinkat(o.dir.Fd(), temporary, 0)
	}
	return err
}

func (o opened) swap(c received, old fstree.Info, temporary string) (err error) {
	// Reading and copying a large file take long enough for the user to save it.
	if now, _ := o.dir.Lstat(o.name); stampOf(now) != stampOf(old) && (!now.Mode.IsDir() || !old.Mode.IsDir()) {
		return ErrConflict
	} else if old.Mode.IsDir() {
		err = unix.Unlinkat(o.dir.Fd(), o.name, unix.AT_REMOVEDIR)
	} else if temporary == "" && old != (fstree.Info{}) {
		err = unix.Unlinkat(o.dir.Fd(), o.name, 0)
	}
	switch {
	case errors.Is(err, unix.ENOTEMPTY) && c.Gone: // it stays for what is new in it
		return nil
	case errors.Is(err, unix.ENOTEMPTY):
		return ErrConflict
	case err != nil, c.Gone:
		return err
	case c.Mode.IsDir():
		return unix.Mkdirat(o.dir.Fd(), o.name, 0o700)
	}
	return unix.Renameat(o.dir.Fd(), temporary, o.dir.Fd(), o.name)
}

func (r received) copyTo(ctx context.Context, to *os.File) error {
	from, err := os.Open(r.file)
	if err != nil {
		return err
	}
	defer from.Close()
	// A time from a clock that is ahead would keep make from building the file again.
	return errors.Join(fstree.CopyFile(ctx, to, from), to.Chmod(r.Mode.Perm()), fstree.SetModified(to, min(r.Modified, time.Now().UnixNano())))
}

func temporaryName() string { return ".sbx-" + rand.Text() }

// writeTemporary makes a new file in dir. The caller renames or removes it, also after an error.
func writeTemporary(dir fstree.Dir, fill func(*os.File) error) (name string, err error) {
	name = temporaryName()
	fd, err := unix.Openat(dir.Fd(), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return name, err
	}
	f := os.NewFile(uintptr(fd), name)
	return name, errors.Join(fill(f), f.Close())
}
