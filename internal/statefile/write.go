package statefile

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"sbx/internal/fstree"
)

// Write replaces the file at path, so that a reader, or a crash, finds either
// all of the old content or all of the new. A symlink stays in place and its
// target is replaced. An existing file keeps its mode; a new one gets perm.
func Write(path string, data []byte, perm fs.FileMode) error {
	path, err := follow(path)
	if err != nil {
		return err
	}
	if old, err := os.Stat(path); err == nil {
		perm = old.Mode().Perm()
	}
	dir := filepath.Dir(path)
	tmp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	_, err = tmp.Write(data)
	if err = errors.Join(err, tmp.Chmod(perm), tmp.Sync(), tmp.Close()); err == nil {
		err = os.Rename(tmp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(tmp.Name()))
	}
	syncDir(dir)
	return nil
}

// WriteIn replaces the file name below root with what fill writes. It suits a
// tree that a sandbox can write: a symlink at name is itself replaced, and the
// mode is always perm, less the umask.
//
// A reader never finds half a file. For that to hold after a power cut too,
// fill must call Sync.
func WriteIn(root *os.Root, name string, perm fs.FileMode, fill func(*os.File) error) error {
	tmpName := name + "." + rand.Text()
	tmp, err := root.OpenFile(tmpName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if err = errors.Join(fill(tmp), tmp.Close()); err == nil {
		err = root.Rename(tmpName, name)
	}
	if err != nil {
		return errors.Join(err, root.Remove(tmpName))
	}
	return nil
}

// PutBlob stores what fill writes in dir, and returns the new file's name, which
// is its SHA-256 in hex. As with WriteIn, it is for fill to call Sync.
func PutBlob(ctx context.Context, dir string, fill func(*os.File) error) (sum string, err error) {
	tmp, err := os.CreateTemp(dir, "new")
	if err != nil {
		return "", err
	}
	if err = fill(tmp); err == nil {
		sum, err = fstree.Sum(ctx, io.NewSectionReader(tmp, 0, math.MaxInt64))
	}
	if err = errors.Join(err, tmp.Close()); err == nil {
		err = os.Rename(tmp.Name(), filepath.Join(dir, sum))
	}
	if err != nil {
		return "", errors.Join(err, os.Remove(tmp.Name()))
	}
	return sum, nil
}

// RemoveLeftovers removes what a killed Write of path left beside it, as far as
// it can. The caller must know that no such Write is under way.
func RemoveLeftovers(path string) {
	path, err := follow(path)
	if err != nil {
		return
	}
	dir, name := filepath.Split(path)
	entries, _ := os.ReadDir(dir + ".")
	for _, entry := range entries {
		rest, ours := strings.CutPrefix(entry.Name(), "."+name+".")
		if ours && strings.TrimLeft(rest, "0123456789") == ".tmp" {
			_ = os.Remove(dir + entry.Name())
		}
	}
}

// follow resolves path even if the last link's target does not exist yet.
func follow(path string) (string, error) {
	for range 40 {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil //nolint:nilerr // not a link, so this is the file
		}
		if path = target; !filepath.IsAbs(target) {
			path = dir + "/" + target
		}
	}
	return "", &fs.PathError{Op: "write", Path: path, Err: syscall.ELOOP}
}

// syncDir makes the rename durable. Some file systems cannot, and the file
// has been replaced all the same.
func syncDir(dir string) {
	if f, err := os.Open(dir); err == nil {
		_ = f.Sync()
		_ = f.Close()
	}
}
