package run

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/text/textfile"
	"sbx/launcher"
)

// shownFiles are the host's files that some mounts show, by their paths inside.
// No symlink is followed, since a sandbox could aim one at a hidden file.
type shownFiles []launcher.Mount

func showsHost(m launcher.Mount) bool {
	return m.Kind == launcher.Writable || m.Kind == launcher.ReadOnly || m.Kind == launcher.Overlay
}

// below returns the paths in dir that have a mount of their own.
func (s shownFiles) below(dir string) (paths []string) {
	for _, m := range s {
		if showsHost(m) && m.Path != dir && within(m.Path, dir) {
			paths = append(paths, m.Path)
		}
	}
	return paths
}

// open refuses what is hidden. The file's name is its path on the host.
func (s shownFiles) open(path string) (*os.File, error) {
	if slices.ContainsFunc(s, func(m launcher.Mount) bool { return m.Kind == launcher.Hidden && within(path, m.Path) }) {
		return nil, fs.ErrNotExist
	}
	return s.openEvenHidden(path)
}

func (s shownFiles) openEvenHidden(path string) (*os.File, error) {
	var inner launcher.Mount
	for _, m := range s {
		if showsHost(m) && within(path, m.Path) && len(m.Path) >= len(inner.Path) {
			inner = m
		}
	}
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
func (s shownFiles) ReadFile(path string) ([]byte, error) {
	f, err := s.open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	const maxIndexSize = 1 << 30
	return textfile.ReadOpen(f, maxIndexSize)
}

// Readlink implements git.Files.
func (s shownFiles) Readlink(path string) (string, error) {
	dir, err := s.openEvenHidden(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer dir.Close()
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(int(dir.Fd()), filepath.Base(path), target)
	return string(target[:max(n, 0)]), err
}

// mkdir makes a folder if it can.
func (s shownFiles) mkdir(path string) {
	if dir, err := s.open(filepath.Dir(path)); err == nil {
		_ = unix.Mkdirat(int(dir.Fd()), filepath.Base(path), 0o755)
		_ = dir.Close()
	}
}
