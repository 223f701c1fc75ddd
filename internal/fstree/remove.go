package fstree

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Remove deletes path and all that is in it, whatever the depth and the modes of
// its directories. It is not an error if path does not exist. It removes all that
// it can, and returns the first error.
func Remove(path string) error {
	if path == "" {
		return nil
	}
	return RemoveAt(unix.AT_FDCWD, filepath.Clean(path), func() {})
}

// RemoveAt is [Remove] for name in the directory with the descriptor dir. It calls
// beforeChange before each change to the disk.
func RemoveAt(dir int, name string, beforeChange func()) error {
	if base := filepath.Base(name); base == "." || base == ".." || base == "/" {
		return &fs.PathError{Op: "remove", Path: name, Err: unix.EINVAL}
	}
	r := remover{beforeChange: beforeChange}
	return r.remove(dir, name, name, 0)
}

// A remover is the state of one [RemoveAt]. It moves a directory that lies at
// maxDepth up to the top, so that no tree can use up descriptors or the stack.
type remover struct {
	beforeChange func()
	top          Dir
	moved        []string // the names in top that it has yet to remove
}

// remove removes name in parent. Its path is only for errors.
func (r *remover) remove(parent int, name, path string, depth int) error {
	var st unix.Stat_t
	err := RetryEINTR(func() error { return unix.Fstatat(parent, name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	if err != nil {
		return removeError(path, err)
	}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return removeError(path, r.unlink(parent, name, 0))
	}
	if st.Mode&0o700 != 0o700 {
		r.beforeChange()
		_ = RetryEINTR(func() error { return ChmodAt(parent, name, 0o700) }) // if it matters, the next call fails
	}
	if depth == maxDepth {
		return removeError(path, r.moveToTop(parent, name))
	}
	inner := r.empty(parent, name, path, depth)
	if err := removeError(path, r.unlink(parent, name, unix.AT_REMOVEDIR)); err != nil {
		return cmp.Or(inner, err)
	}
	return nil
}

// empty removes all that is in the directory name.
func (r *remover) empty(parent int, name, path string, depth int) error {
	dir, err := openDirAt(parent, name)
	if err != nil {
		return removeError(path, err)
	}
	defer dir.Close()
	if depth == 0 {
		r.top = dir
	}
	names, err := dir.Names()
	for i := 0; i < len(names); i++ {
		err = cmp.Or(err, r.remove(dir.fd, names[i], path+"/"+names[i], depth+1))
		if depth == 0 {
			names, r.moved = append(names, r.moved...), nil
		}
	}
	return err
}

func (r *remover) moveToTop(parent int, name string) error {
	moved := "gone-" + rand.Text()
	r.moved = append(r.moved, moved)
	r.beforeChange()
	return RetryEINTR(func() error { return unix.Renameat(parent, name, r.top.fd, moved) })
}

func (r *remover) unlink(parent int, name string, flags int) error {
	r.beforeChange()
	return RetryEINTR(func() error { return unix.Unlinkat(parent, name, flags) })
}

// removeError names path in err. What is gone already is no error.
func removeError(path string, err error) error {
	if err == nil || errors.Is(err, unix.ENOENT) {
		return nil
	}
	return &fs.PathError{Op: "remove", Path: path, Err: err}
}
