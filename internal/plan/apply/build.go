package apply

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/git"
	"sbx/internal/plan"
)

// An order is a new entry to build in the hold.
type order struct {
	plan.Step
	slot     place
	source   *node // of a copy
	uid, gid int   // -1 leaves it to the system
	lists    acls
}

// kind returns the type of entry that o makes.
func (o *order) kind() fs.FileMode {
	switch o.Action {
	case plan.MakeDir:
		return fs.ModeDir
	case plan.MakeLink:
		return fs.ModeSymlink
	}
	return 0
}

// make drafts a new entry at path.
func (d *draft) make(o *order, path string) error {
	parent, name, err := d.vacancy(path)
	if err != nil {
		return err
	}
	old := d.replaced[inTree(path)]
	if old != nil && old.Mode.Type() != o.kind() {
		old = nil
	}
	if err := d.inherit(o, parent, old); err != nil {
		return err
	}
	n := d.order(o, newEntry, parent)
	if old != nil && old.order == nil {
		o.uid, o.gid = old.uid, old.gid // a rewritten file stays whose it was
	}
	d.move(n, parent, name)
	return nil
}

// order drafts a new entry in the hold, with the group that parent would give it.
func (d *draft) order(o *order, kind string, parent *node) *node {
	o.slot, o.uid, o.gid = slot(kind, len(d.orders)), -1, -1
	inherited := parent.Mode & fs.ModeSetgid
	if inherited != 0 {
		o.gid = parent.gid
	}
	n := &node{origin: o.slot, order: o, want: o.Mode &^ fs.ModeType}
	n.Mode, n.gid = n.want, o.gid
	switch o.Action {
	case plan.MakeDir:
		n.want |= fs.ModeDir | inherited
		n.Mode = n.want | 0o700
	case plan.MakeLink:
		n.Mode = fs.ModeSymlink
	}
	o.Mode = n.Mode
	d.tops[hold].set(o.slot.name(), n)
	d.orders = append(d.orders, o)
	return n
}

// build fills the hold with the new entries, and notes their fingerprints.
func (t *transaction) build(ctx context.Context, orders []*order, blobs string) error {
	if t.journal.Made == nil {
		t.journal.Made = map[place]fingerprint{}
	}
	for _, o := range orders {
		e := t.sys.in(t.hold, o.slot.name())
		sum, err := t.buildOne(ctx, e, o, blobs)
		if err != nil {
			return failedAt(o.Operation, fmt.Errorf("%q: %w", o.Path, err))
		}
		i, err := e.stat()
		if err != nil {
			return err
		}
		made := fingerprint{Mode: i.Mode, Size: i.Size, Modified: i.Modified, Sum: sum}
		if plan.IsIndex(o.Path) {
			made.Index = e.indexSum()
		}
		t.journal.Made[o.slot] = made
		t.advance()
	}
	return nil
}

func (t *transaction) buildOne(ctx context.Context, e entry, o *order, blobs string) (sum string, err error) {
	modified := o.ModTime
	switch {
	case o.Action == plan.MakeDir:
		err = e.mkdir()
	case o.Action == plan.MakeLink:
		sum, err = o.To, e.symlink(o.To)
	case o.source != nil:
		sum, modified, err = t.copyFile(ctx, e, o.source)
	case o.Blob != "":
		sum, err = writeBlob(ctx, e, blobs, o.Blob)
	default:
		sum, err = writeFile(ctx, e, strings.NewReader(o.Content))
	}
	if err != nil {
		return "", err
	}
	e.setOwner(o.uid, o.gid)
	if err := e.setLists(o.kind(), o.lists); err != nil {
		return "", err
	}
	if err := e.dress(e.forGroup(o.gid, o.Mode), modified); err != nil {
		return "", err
	}
	return sum, ctx.Err()
}

func (t *transaction) copyFile(ctx context.Context, to entry, source *node) (sum string, modified time.Time, err error) {
	err = t.at(source.origin, func(from entry) error {
		f, err := from.open(unix.O_RDONLY)
		if err != nil {
			return err
		}
		defer f.Close()
		if sum, err = writeFile(ctx, to, f); err != nil {
			return err
		}
		i, err := f.Stat()
		if err != nil {
			return err
		}
		modified = i.ModTime()
		if source.order == nil && plan.StampOf(i).Changed != source.Changed {
			return ErrChanged
		}
		return nil
	})
	return sum, modified, err
}

func writeBlob(ctx context.Context, to entry, blobs string, blob plan.Blob) (string, error) {
	if raw, err := hex.DecodeString(string(blob)); err != nil || len(raw) != sha256.Size || blobs == "" {
		return "", fmt.Errorf("there is no blob %q", blob)
	}
	f, err := entry{folder: unix.AT_FDCWD, name: filepath.Join(blobs, string(blob))}.open(unix.O_RDONLY)
	if err != nil {
		return "", fmt.Errorf("blob %s: %w", blob, err)
	}
	defer f.Close()
	sum, err := writeFile(ctx, to, f)
	if err == nil && sum != string(blob) {
		err = fmt.Errorf("the data of blob %s does not match its name", blob)
	}
	return sum, err
}

// writeFile makes a file, and returns the SHA-256 of what it wrote.
func writeFile(ctx context.Context, to entry, r io.Reader) (string, error) {
	f, err := to.create()
	if err != nil {
		return "", err
	}
	to.sys.beforeWrite()
	sum, err := digest(ctx, io.TeeReader(r, f))
	return sum, errors.Join(err, f.Close())
}

func digest(ctx context.Context, r io.Reader) (string, error) {
	h := sha256.New()
	_, err := io.Copy(h, interruptible{ctx, r})
	return hex.EncodeToString(h.Sum(nil)), err
}

// An interruptible reader fails once its context is done.
type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// setOwner goes as far as the user may: only root can give a file away.
func (e entry) setOwner(uid, gid int) {
	if uid < 0 && gid < 0 {
		return
	}
	if unix.Fchownat(e.folder, e.name, uid, gid, unix.AT_SYMLINK_NOFOLLOW) != nil {
		_ = unix.Fchownat(e.folder, e.name, -1, gid, unix.AT_SYMLINK_NOFOLLOW)
	}
}

// dress gives a new entry its mode and, unless that is zero, its time. A file
// system that refuses these to an entry's maker does not keep them.
func (e entry) dress(mode fs.FileMode, modified time.Time) error {
	if mode.Type() != fs.ModeSymlink {
		if err := e.chmod(mode); err != nil && !errors.Is(err, unix.EPERM) {
			return err
		}
	}
	if modified.IsZero() {
		return nil
	}
	err := e.setTime(modified.UnixNano())
	if errors.Is(err, unix.EPERM) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// indexSum returns "" unless e is a git index.
func (e entry) indexSum() string {
	f, err := e.open(os.O_RDONLY)
	if err != nil {
		return ""
	}
	defer f.Close()
	return git.IndexSum(f, nil)
}

// matches says nothing about what is in a folder.
func (p fingerprint) matches(ctx context.Context, e entry) bool {
	i, err := e.stat()
	switch {
	case err != nil || i.Mode.Type() != p.Mode.Type():
		return false
	case i.Mode.IsDir():
		return true
	case !i.Mode.IsRegular():
		target, err := e.readlink()
		return err == nil && target == p.Sum
	case p.Index != "":
		return e.indexSum() == p.Index
	case i.Mode != p.Mode || i.Size != p.Size:
		return false
	}
	f, err := e.open(os.O_RDONLY)
	if err != nil {
		return errors.Is(err, fs.ErrPermission) && i.Modified == p.Modified
	}
	defer f.Close()
	sum, err := digest(ctx, f)
	return err == nil && sum == p.Sum
}
