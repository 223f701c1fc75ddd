package transfer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
	"sbx/internal/statefile"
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
		return nil //nolint:nilerr // it has gone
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
	files   map[string]bool
}

// Write refuses a chunk of any file that the patterns do not name.
func (m *Mirror) Write(c Chunk) error {
	name := string(c.Name)
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	}
	if m.files == nil {
		m.files = map[string]bool{}
	}
	if !fs.ValidPath(name) || !slices.ContainsFunc(m.Patterns[string(c.Mount)], matches) || c.Offset < 0 || c.Offset > maxMirrored {
		return fmt.Errorf("%w: a part of %s", wire.ErrProtocol, wire.Clean(name))
	} else if m.written += int64(len(c.Data)) + 1<<10; m.written > maxMirrored || len(m.files) > maxMirrorFiles {
		return errors.New("the agent's transcripts are too large")
	}
	m.files[name] = true
	root, err := os.OpenRoot(m.Dirs[string(c.Mount)])
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	write := func(f *os.File) error {
		_, err := f.WriteAt(c.Data, c.Offset)
		return err
	}
	if c.Offset == 0 {
		return statefile.WriteIn(root, name, 0o600, write)
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}
