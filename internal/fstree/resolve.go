package fstree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// maxLinks is the kernel's limit on the symlinks in one path.
const maxLinks = 40

// A Resolved is where a path leads, and the symlinks on the way there.
type Resolved struct {
	Path  string      // free of symlinks
	Info  fs.FileInfo // nil if nothing is there
	Links []Symlink
}

// A Symlink is a link at Path, with its Target as it is stored.
type Symlink struct{ Path, Target string }

// Resolve follows an absolute path as the kernel does. A missing end is no error.
func Resolve(path string) (Resolved, error) {
	r := Resolved{Path: "/"}
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if name == "" && rest != "" {
			continue
		}
		next := filepath.Join(r.Path, name)
		info, err := os.Lstat(next)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
			r.Path, r.Info = filepath.Join(next, rest), nil
			return r, nil
		case err != nil:
			return r, err
		case info.Mode().Type() != fs.ModeSymlink:
			r.Path, r.Info = next, info
			continue
		case len(r.Links) == maxLinks:
			return r, &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
		}
		target, err := os.Readlink(next)
		if err != nil {
			return r, err
		}
		r.Links, rest = append(r.Links, Symlink{next, target}), target+"/"+rest
		if filepath.IsAbs(target) {
			r.Path = "/"
		}
	}
	return r, nil
}

// IsDir reports whether the path leads to a directory.
func (r Resolved) IsDir() bool { return r.Info != nil && r.Info.IsDir() }

// IsProgram reports whether the path leads to an executable file.
func (r Resolved) IsProgram() bool {
	return r.Info != nil && r.Info.Mode().IsRegular() && r.Info.Mode()&0o111 != 0
}
