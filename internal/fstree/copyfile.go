package fstree

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// CopyFile fills the empty file to with the data of from, in the cheapest way
// that their file systems allow. Holes stay holes. It moves no offset of to.
func CopyFile(ctx context.Context, to, from *os.File) error {
	info, err := Fstat(from)
	if err != nil {
		return err
	}
	return new(dataCopier).copy(ctx, int(to.Fd()), int(from.Fd()), info)
}

// CopyStream is [io.Copy], but stops when ctx ends.
func CopyStream(ctx context.Context, to io.Writer, from io.Reader) error {
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(to, interruptible{ctx, from}, buffer[:])
	return err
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

// CanReflink reports whether a copy of the file at path, made in dir, would share
// its data and so take no space.
func CanReflink(dir, path string) bool {
	from, err := os.OpenFile(path, ReadFlags, 0)
	if err != nil {
		return false
	}
	defer from.Close()
	to, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return false
	}
	defer os.Remove(to.Name())
	defer to.Close()
	return reflink(int(to.Fd()), int(from.Fd())) == nil
}

// A dataCopier tries a reflink, then copy_file_range, then a buffer. It remembers
// what has failed, so that the next file does not try it again.
type dataCopier struct{ noReflink, noKernel atomic.Bool }

const chunk = 16 << 20 // bytes copied between two checks of the context

var buffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// copy fills the empty file to from the file that info describes.
func (c *dataCopier) copy(ctx context.Context, to, from int, info Info) error {
	if info.Size == 0 || !c.noReflink.Load() && reflink(to, from) == nil {
		return nil
	}
	c.noReflink.Store(true)
	if info.Used >= info.Size {
		return c.copyRange(ctx, to, from, 0, info.Size)
	}
	for end := int64(0); end < info.Size; {
		start, err := unix.Seek(from, end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		}
		if err != nil { // the file system does not know its holes
			start, end = end, info.Size
		} else if end, err = unix.Seek(from, start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := c.copyRange(ctx, to, from, start, min(end, info.Size)); err != nil {
			return err
		}
	}
	return unix.Ftruncate(to, info.Size)
}

func (c *dataCopier) copyRange(ctx context.Context, to, from int, start, end int64) error {
	for start < end {
		if err := ctx.Err(); err != nil {
			return err
		}
		n, err := c.copySome(to, from, start, int(min(end-start, chunk)))
		if err != nil || n == 0 {
			return err
		}
		start += int64(n)
	}
	return nil
}

func (c *dataCopier) copySome(to, from int, offset int64, size int) (int, error) {
	if !c.noKernel.Load() {
		if n, err := copyInKernel(to, from, offset, size); err == nil && n > 0 {
			return n, nil
		}
		c.noKernel.Store(true) // a real fault shows again below
	}
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	n, err := unix.Pread(from, buffer[:min(size, len(buffer))], offset)
	if err != nil || n == 0 {
		return 0, err
	}
	return unix.Pwrite(to, buffer[:n], offset)
}
