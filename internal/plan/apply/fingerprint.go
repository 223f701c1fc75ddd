package apply

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"sbx/internal/fstree"
	"sbx/internal/git"
)

// indexSum returns "" unless e is a git index.
func (e entry) indexSum() string {
	f, err := e.open(os.O_RDONLY)
	if err != nil {
		return ""
	}
	defer f.Close()
	return git.IndexSum(f, nil)
}

// matches reports whether e still has the fingerprint. It does not look into a
// directory.
func (p fingerprint) matches(ctx context.Context, e entry) bool {
	i, err := e.stat()
	switch {
	case err != nil || i.Mode.Type() != p.Mode.Type():
		return false
	case i.Mode.IsDir():
		return true
	case !i.Mode.IsRegular():
		target, err := e.readlink()
		return err == nil && target == p.Sum
	case p.Index != "":
		return e.indexSum() == p.Index
	case i.Mode != p.Mode || i.Size != p.Size:
		return false
	}
	f, err := e.open(os.O_RDONLY)
	if err != nil {
		return errors.Is(err, fs.ErrPermission) && i.Modified == p.Modified
	}
	defer f.Close()
	sum, err := fstree.Sum(ctx, f)
	return err == nil && sum == p.Sum
}
