package snapshot

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"sbx/internal/fstree"
)

// Export makes a copy of e at path, which its owner can read. What was skipped is left out.
func (s *Store) Export(ctx context.Context, e *Entry, path string) error {
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	switch {
	case err != nil || e.Skipped != 0:
		return err
	case e.IsLink():
		return os.Symlink(e.Target, path)
	case e.IsFile():
		return s.exportFile(ctx, e, path)
	}
	err = os.MkdirAll(path, 0o700)
	for i := 0; i < len(e.Children) && err == nil; i++ {
		err = s.Export(ctx, &e.Children[i], filepath.Join(path, e.Children[i].Name))
	}
	return err
}

func (s *Store) exportFile(ctx context.Context, e *Entry, path string) error {
	if !e.IsSaved() {
		return errors.New("there was no room to save it")
	}
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.Mode.Perm()|0o600)
	if err != nil {
		return err
	} else if e.Sum == emptySum {
		return to.Close()
	}
	from, err := os.Open(s.object(e.Sum))
	if err == nil {
		err = errors.Join(fstree.CopyFile(ctx, to, from), from.Close())
	}
	return errors.Join(err, to.Close())
}
