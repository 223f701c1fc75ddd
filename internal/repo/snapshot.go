package repo

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// maxSnapshot bounds the memory spent on sparing git the same work for each fork.
const maxSnapshot = 24 << 20

// A snapshot is a checkout as git wrote it, held in memory. Writing it out again
// takes no process and inflates no object.
type snapshot struct {
	commit Commit
	index  *index
	files  []file // folders before what they hold
}

type file struct {
	path string
	mode fs.FileMode
	data []byte // or a symlink's target
}

// takeSnapshot reads a checkout that no sandbox has had yet. It returns nil if
// that is too large or cannot be read, and git then goes on doing the work.
func takeSnapshot(dir string, commit Commit, ix *index) *snapshot {
	room := int64(maxSnapshot - len(ix.data))
	for _, e := range ix.entries {
		room -= int64(e.size)
	}
	if room < 0 {
		return nil
	}
	snap, tree := &snapshot{commit: commit, index: ix}, os.DirFS(dir)
	err := fs.WalkDir(tree, ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		} else if path == ".git" {
			return fs.SkipDir
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		f := file{path: path, mode: info.Mode()}
		switch {
		case info.Size() > maxSnapshot: // the index has only 32 bits of a size
			err = unix.EFBIG
		case f.mode.IsRegular():
			f.data, err = fs.ReadFile(tree, path)
		case !f.mode.IsDir():
			var target string
			target, err = fs.ReadLink(tree, path)
			f.data = []byte(target)
		}
		snap.files = append(snap.files, f)
		return err
	})
	if err != nil {
		return nil
	}
	return snap
}

func (s *snapshot) write(ctx context.Context, dir string) error {
	root, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, f := range s.files {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := f.create(int(root.Fd())); err != nil {
			return &fs.PathError{Op: "check out", Path: f.path, Err: err}
		}
	}
	return s.index.settle(dir)
}

// create avoids package os, which offers every new file to the poller.
func (f file) create(dir int) error {
	switch {
	case f.mode.IsDir():
		return unix.Mkdirat(dir, f.path, uint32(f.mode.Perm()))
	case !f.mode.IsRegular():
		return unix.Symlinkat(string(f.data), dir, f.path)
	}
	fd, err := unix.Openat(dir, f.path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, uint32(f.mode.Perm()))
	if err != nil {
		return err
	}
	for data := f.data; len(data) > 0; {
		n, err := unix.Write(fd, data)
		if err != nil {
			return errors.Join(err, unix.Close(fd))
		}
		data = data[n:]
	}
	return unix.Close(fd)
}
