package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
)

// The host reads a few files while the command runs, such as an agent's transcript. A
// Follower on the far side finds what is new in them, and a Mirror writes that here.

const (
	maxChunk       = 512 << 10
	maxMirrored    = 1 << 30 // bytes in one run, and of one file
	maxMirrorFiles = 2000
)

// A Chunk is a part of a file. One at offset 0 starts it afresh.
type Chunk struct {
	Mount, Name wire.Name
	Offset      int64
	Data        []byte
}

// A Follower follows the files that match some patterns.
type Follower struct {
	Mount, Dir string
	Patterns   []string

	seen map[string]stamp
}

// Poll calls each for what is new since the last call. The first only takes note.
func (f *Follower) Poll(each func(Chunk) error) error {
	root, err := os.OpenRoot(f.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if f.seen == nil {
		f.seen, each = map[string]stamp{}, nil
	}
	for _, pattern := range f.Patterns {
		names, _ := fs.Glob(directories{root}, pattern)
		for _, name := range names {
			if err := f.pollFile(root, name, each); err != nil {
				return err
			}
		}
	}
	return nil
}

// directories lets Glob read a tree without waiting for a pipe that is in a directory's place.
type directories struct{ *os.Root }

func (d directories) Open(name string) (fs.File, error) { return d.OpenFile(name, fstree.ReadFlags, 0) }

func (f *Follower) pollFile(root *os.Root, name string, each func(Chunk) error) error {
	file, err := root.OpenFile(name, fstree.ReadFlags, 0)
	if err != nil {
		return nil // it has gone
	}
	defer file.Close()
	info, _ := fstree.Fstat(file)
	old, now := f.seen[name], stampOf(info)
	if f.seen[name] = now; each == nil || old == now || !info.Mode.IsRegular() {
		return nil
	}
	offset := int64(0)
	if path.Ext(name) == ".jsonl" && old.Inode == now.Inode && old.Size <= now.Size {
		offset = old.Size
	}
	for ; offset < min(now.Size, maxMirrored); offset += maxChunk {
		data := make([]byte, min(now.Size-offset, maxChunk))
		n, _ := file.ReadAt(data, offset) // if it has shrunk, the next poll sees that
		if err := each(Chunk{wire.Name(f.Mount), wire.Name(name), offset, data[:n]}); err != nil {
			f.seen[name] = old
			return err
		}
	}
	return nil
}

// A Mirror writes the chunks of one run.
type Mirror struct {
	Dirs     map[string]string   // of the host, by mount
	Patterns map[string][]string // likewise

	written int64
	files   map[[2]wire.Name]bool
}

// Write refuses a chunk of any file that the patterns do not name.
func (m *Mirror) Write(c Chunk) error {
	name := string(c.Name)
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	}
	if !fs.ValidPath(name) || !slices.ContainsFunc(m.Patterns[string(c.Mount)], matches) || c.Offset < 0 || c.Offset > maxMirrored {
		return fmt.Errorf("%w: a part of %s", wire.ErrProtocol, wire.Clean(name))
	} else if m.files == nil {
		m.files = map[[2]wire.Name]bool{}
	}
	m.files[[2]wire.Name{c.Mount, c.Name}] = true
	if err := m.count(int64(len(c.Data)) + 1<<10); err != nil {
		return err
	}
	dir, err := makeDirs(m.Dirs[string(c.Mount)], path.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	if c.Offset > 0 {
		return m.extend(dir, path.Base(name), c)
	}
	temporary, err := writeTemporary(dir, func(f *os.File) error {
		_, err := f.Write(c.Data)
		return err
	})
	if err == nil {
		err = unix.Renameat(dir.Fd(), temporary, dir.Fd(), path.Base(name))
	}
	if err != nil {
		_ = unix.Unlinkat(dir.Fd(), temporary, 0)
	}
	return err
}

func (m *Mirror) count(size int64) error {
	if m.written += size; m.written > maxMirrored || len(m.files) > maxMirrorFiles {
		return errors.New("the agent's transcripts are too large")
	}
	return nil
}

// makeDirs opens a directory below top. It follows no link, since a local sandbox may have left one.
func makeDirs(top, below string) (fstree.Dir, error) {
	dir, err := fstree.WorkingDir().OpenDir(top)
	for name := range strings.SplitSeq(below, "/") {
		if parent := dir; err == nil {
			_ = unix.Mkdirat(parent.Fd(), name, 0o700) // or the next call fails
			dir, err = parent.OpenDir(name)
			_ = parent.Close()
		}
	}
	return dir, err
}

// extend writes into a file that has no other name. A hole before the chunk counts as written.
func (m *Mirror) extend(dir fstree.Dir, name string, c Chunk) error {
	fd, err := unix.Openat(dir.Fd(), name, unix.O_WRONLY|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), name)
	info, err := fstree.Fstat(f)
	if err == nil && (!info.Mode.IsRegular() || info.Links > 1) {
		err = fmt.Errorf("%s is no plain file", wire.Clean(name))
	} else if err = cmp.Or(err, m.count(max(c.Offset-info.Size, 0))); err == nil {
		_, err = f.WriteAt(c.Data, c.Offset)
	}
	return errors.Join(err, f.Close())
}
