package sandbox

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fstree"
	"sbx/internal/text/textfile"
	"sbx/launcher"
)

// mountedFiles are the host's files that some mounts show, by their paths inside.
// No symlink is followed, since a sandbox could aim one at a hidden file.
type mountedFiles []launcher.Mount

func showsHost(m launcher.Mount) bool {
	return m.Kind == launcher.Writable || m.Kind == launcher.ReadOnly || m.Kind == launcher.Overlay
}

// below returns the paths in dir that have a mount of their own.
func (s mountedFiles) below(dir string) (paths []string) {
	for _, m := range s {
		if showsHost(m) && m.Path != dir && fstree.Within(m.Path, dir) {
			paths = append(paths, m.Path)
		}
	}
	return paths
}

// open refuses what is hidden. The file's name is its path on the host.
func (s mountedFiles) open(path string) (*os.File, error) {
	if slices.ContainsFunc(s, func(m launcher.Mount) bool { return m.Kind == launcher.Hidden && fstree.Within(path, m.Path) }) {
		return nil, fs.ErrNotExist
	}
	return s.openEvenHidden(path)
}

// innermost returns the mount that shows path, or the zero Mount.
func (s mountedFiles) innermost(path string) (inner launcher.Mount) {
	for _, m := range s {
		if showsHost(m) && fstree.Within(path, m.Path) && len(m.Path) >= len(inner.Path) {
			inner = m
		}
	}
	return inner
}

func (s mountedFiles) openEvenHidden(path string) (*os.File, error) {
	inner := s.innermost(path)
	if inner.Path == "" || path != filepath.Clean(path) {
		return nil, fs.ErrNotExist
	}
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	source, rest := cmp.Or(inner.Source, inner.Path), strings.TrimPrefix(path, inner.Path)
	fd, err := unix.Open(source, flags, 0)
	for _, name := range strings.Split(rest, "/")[1:] {
		if dir := fd; err == nil {
			fd, err = unix.Openat(dir, name, flags, 0)
			_ = unix.Close(dir)
		}
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), source+rest), nil
}

// ReadFile implements git.Files.
func (s mountedFiles) ReadFile(path string) ([]byte, error) {
	f, err := s.open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	const maxIndexSize = 1 << 30
	return textfile.ReadOpen(f, maxIndexSize)
}

// Readlink implements git.Files.
func (s mountedFiles) Readlink(path string) (string, error) {
	dir, err := s.openEvenHidden(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer dir.Close()
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(int(dir.Fd()), filepath.Base(path), target)
	return string(target[:max(n, 0)]), err
}

// mountPoint returns where on the host path would be, if its parent is shown.
func (s mountedFiles) mountPoint(path string) (MountPoint, bool) {
	parent, err := s.open(filepath.Dir(path))
	if err != nil {
		return MountPoint{}, false
	}
	defer parent.Close()
	m := s.innermost(path)
	return MountPoint{Root: cmp.Or(m.Source, m.Path), Name: strings.TrimPrefix(path, m.Path+"/")}, true
}
