package stage

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/statefile"
)

// content reads the files of both trees. It keeps its first error in err, after
// which its answers mean nothing.
type content struct {
	ctx          context.Context
	host, staged *os.Root
	blobs        string
	space        int64 // bytes that blobs may still take, holes included
	err          error
}

func openContent(ctx context.Context, host, staged, blobs string) (*content, error) {
	c := &content{ctx: ctx, blobs: blobs}
	err := os.MkdirAll(blobs, 0o700)
	if err != nil {
		return nil, err
	}
	if c.space, err = fstree.FreeSpace(blobs); err != nil {
		return nil, err
	}
	if c.host, err = os.OpenRoot(host); err != nil {
		return nil, err
	}
	if c.staged, err = os.OpenRoot(staged); err != nil {
		return nil, errors.Join(err, c.host.Close())
	}
	return c, nil
}

func (c *content) close() { _, _ = c.host.Close(), c.staged.Close() }

func (c *content) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// untouched reports whether after is the copy of before, as it was made. No
// command can set a change time, so this holds against forged sizes and dates.
func untouched(before, after *node) bool {
	return before.Staged == after.id && before.StagedChanged == after.Changed
}

// same reports whether two files, or two links, hold the same.
func (c *content) same(before, after *node) bool {
	switch {
	case !sameType(before, after):
		return false
	case before.isLink():
		return before.Target == after.Target
	case after.unchanged || untouched(before, after):
		return true
	case plan.IsIndex(before.path) && c.sameIndex(before, after):
		return true
	}
	return before.Size == after.Size && (before.Size == 0 || c.sumBefore(before) == c.sumAfter(after))
}

// sumBefore hashes a real file. One that has changed since staging gets a sum that
// equals no other, so that the command's version conflicts with it.
func (c *content) sumBefore(n *node) string {
	if n.sum != "" {
		return n.sum
	}
	n.sum = "unknown: " + n.path
	f, err := c.host.OpenFile(n.path, fstree.ReadFlags, 0)
	if err != nil {
		return n.sum
	}
	defer f.Close()
	asStaged := func() bool {
		now, err := fstree.Fstat(f)
		return err == nil && nodeOfInfo(now).stamp() == n.stamp()
	}
	if asStaged() {
		if sum := c.hash(f); asStaged() {
			n.sum = sum
		}
	}
	return n.sum
}

func (c *content) sumAfter(n *node) string {
	if n.sum == "" {
		f, err := c.openAfter(n)
		if err != nil {
			c.fail(err)
			return ""
		}
		defer f.Close()
		n.sum = c.hash(f)
	}
	return n.sum
}

func (c *content) openAfter(n *node) (*os.File, error) {
	name := cmp.Or(n.source, n.path)
	f, err := c.staged.OpenFile(name, fstree.ReadFlags, 0)
	if !errors.Is(err, fs.ErrPermission) {
		return f, err
	}
	if err := c.staged.Chmod(name, n.Mode|0o400); err != nil {
		return nil, err
	}
	defer func() { c.fail(c.staged.Chmod(name, n.Mode)) }()
	return c.staged.OpenFile(name, fstree.ReadFlags, 0)
}

func (c *content) hash(r io.Reader) string {
	if c.err != nil {
		return ""
	}
	sum, err := fstree.Sum(c.ctx, r)
	c.fail(err)
	return sum
}

// store makes a blob of a staged file. An empty file needs none.
func (c *content) store(n *node) plan.Blob {
	if n.Size == 0 || c.err != nil {
		return ""
	}
	if c.space -= n.Size; c.space < 0 {
		c.fail(hint.With(errors.New("there is no room for the data that the command wrote"), "free some space in "+c.blobs))
		return ""
	}
	sum, err := c.copyToBlob(n)
	c.fail(err)
	return plan.Blob(sum)
}

func (c *content) copyToBlob(n *node) (string, error) {
	from, err := c.openAfter(n)
	if err != nil {
		return "", err
	}
	defer from.Close()
	return statefile.PutBlob(c.ctx, c.blobs, func(to *os.File) error { return fstree.CopyFile(c.ctx, to, from) })
}
