package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
)

// Changes calls each for all that differs from what the host has sent, as paths below at. data
// is open for a file. Paths of own, which are relative, are the sandbox's own and are left out.
func (c Copy) Changes(ctx context.Context, at string, own []string, each func(change Change, data io.Reader) error) (err error) {
	sent, err := c.load()
	if err != nil {
		return fmt.Errorf("cannot tell what was sent: %w", err)
	}
	scanner := &fstree.Scanner{Owned: true, Hidden: slices.Clone(own)}
	for name, k := range sent {
		if k.Entry.Placeholder {
			scanner.Hidden = append(scanner.Hidden, name)
			delete(sent, name)
		} else if fstree.WithinAny(name, own) {
			delete(sent, name)
		}
	}
	defer func() { err = errors.Join(err, scanner.RestoreModes()) }()
	found, err := scan(ctx, scanner, c.Dir, c.Only)
	if err != nil {
		return err
	}
	if c.Only != "" {
		at = path.Dir(at)
	}
	for _, e := range found {
		if e.Skipped == fstree.Hidden || e.Skipped == fstree.Special {
			continue
		}
		old, existed := sent[e.Path]
		delete(sent, e.Path)
		change := Change{Path: wire.Name(path.Join(at, e.Path)), Mode: e.Mode & plainMode, Target: wire.Name(e.Target)}
		if existed {
			change.Was, change.WasMode = old.content(), old.Entry.Mode&plainMode
		}
		switch sameMode := change.Mode == change.WasMode; {
		case e.Skipped == fstree.TooDeep:
			err = each(Change{Path: change.Path, Mode: fs.ModeIrregular}, nil)
		case e.Mode.IsRegular() && existed && sameMode && old.Own == stampOf(e.Info):
		case e.Mode.IsRegular():
			err = c.changedFile(e, change, existed && sameMode && (old.Own.Size == e.Size || old.Staged != ""), each)
		case change.Was != content(e.Mode, "", e.Target) || e.Mode.IsDir() && !sameMode:
			err = each(change, nil)
		}
		if err != nil {
			return err
		}
	}
	for name, old := range sent {
		if err := each(Change{Path: wire.Name(path.Join(at, name)), Was: old.content(), Gone: true}, nil); err != nil {
			return err
		}
	}
	return nil
}

func (k known) content() wire.Name {
	return content(k.Entry.Mode, cmp.Or(k.Staged, k.Sum), k.Entry.Target)
}

func (c Copy) changedFile(e *fstree.Entry, change Change, mayBeSame bool, each func(Change, io.Reader) error) error {
	file := filepath.Join(c.Dir, e.Path)
	if e.Mode&0o400 == 0 {
		_ = os.Chmod(file, e.Mode|0o400) // or the opening fails
		defer func() { _ = os.Chmod(file, e.Mode) }()
	}
	if mayBeSame && fileContent(e.Path, func() (*os.File, error) { return os.Open(file) }) == change.Was {
		return nil
	}
	f, err := os.OpenFile(file, fstree.ReadFlags, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	change.Size, change.Modified = e.Size, e.Modified
	return each(change, f)
}

// WriteChange sends a change for Receive. The zero Change is the last.
func WriteChange(w io.Writer, change Change, data io.Reader) error {
	err := wire.Report(w, change)
	if err == nil && change.Size > 0 {
		_, err = io.CopyN(w, data, change.Size)
	}
	return err
}
