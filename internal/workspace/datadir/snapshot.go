package datadir

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/statefile"
	"sbx/internal/text/printable"
	"sbx/internal/workspace"
)

const (
	blobsName = "blobs"

	maxOutputs     = 10_000  // files and directories
	maxOutputBytes = 1 << 30 // in all
	maxShown       = 1 << 20 // bytes of one file in the diff
)

// An Output is one file of a snapshot. Its tags and their order are a stored
// format, which approvals cover.
type Output struct {
	Path       string     `json:"Path"` // relative to the data
	Blob       plan.Blob  `json:"Blob"`
	Size       int64      `json:"Size"`
	Overwrites bool       `json:"Overwrites"`
	Old        plan.Stamp `json:"Old"` // of what it overwrites
}

// Snapshot copies the outputs into the empty directory dir, and describes them
// for a person in diff. No job may be running in d.
func (d *Dir) Snapshot(ctx context.Context, dir string, diff io.Writer) ([]Output, error) {
	s := snapshotter{dir: d, blobs: filepath.Join(dir, blobsName), diff: diff}
	err := errors.Join(workspace.EnsureDir(d.outputsDir()), os.Mkdir(s.blobs, 0o700))
	if err != nil {
		return nil, err
	}
	if s.from, err = os.OpenRoot(d.outputsDir()); err != nil {
		return nil, err
	}
	defer s.from.Close()
	// Unlike fstree's scan, this walk stops at the limits and skips what is left out.
	err = fs.WalkDir(s.from.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		return s.add(ctx, name, entry)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot keep the outputs: %w", err)
	}
	return s.outputs, nil
}

// A snapshotter is a Snapshot under way.
type snapshotter struct {
	dir   *Dir
	from  *os.Root
	blobs string
	diff  io.Writer

	entries int
	bytes   int64
	outputs []Output
}

func (s *snapshotter) add(ctx context.Context, name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	o := Output{Path: path.Join(outputsName, name), Size: info.Size()}
	if s.entries++; s.entries > maxOutputs || info.Mode().IsRegular() && o.Size > maxOutputBytes-s.bytes {
		return hint.With(fmt.Errorf("they are more than %d files or %d MiB", maxOutputs, maxOutputBytes>>20), "remove some from "+s.dir.outputsDir())
	}
	if why := whyLeftOut(o.Path, info.Mode()); why != "" {
		if _, err := fmt.Fprintf(s.diff, "=== %s is left out: %s\n", printable.Word(o.Path), why); err != nil || !info.IsDir() {
			return err
		}
		return fs.SkipDir
	}
	// A command may have left it unreadable.
	if err := s.from.Chmod(name, info.Mode().Perm()|0o700); err != nil || info.IsDir() {
		return err
	}
	if o.Blob, err = s.copy(ctx, name); err != nil {
		return err
	}
	o.Old = s.dir.stamp(o.Path)
	o.Overwrites = o.Old.Exists
	s.outputs, s.bytes = append(s.outputs, o), s.bytes+o.Size
	return s.describe(o)
}

// stamp describes what the user's directory has at name.
func (d *Dir) stamp(name string) plan.Stamp {
	info, err := os.Lstat(filepath.Join(d.data.Root, name))
	if err != nil {
		return plan.Stamp{}
	}
	return plan.StampOf(info)
}

// whyLeftOut says why an entry cannot be delivered, or returns "".
func whyLeftOut(name string, mode fs.FileMode) string {
	switch {
	case !mode.IsRegular() && !mode.IsDir():
		return "it is not a regular file"
	case !utf8.ValidString(name):
		return "its name is not UTF-8"
	case plan.IsProtected(name), plan.InGit(name):
		return "it could run code on the host"
	}
	return ""
}

func (s *snapshotter) copy(ctx context.Context, name string) (plan.Blob, error) {
	source, err := s.from.OpenFile(name, fstree.ReadFlags, 0)
	if err != nil {
		return "", err
	}
	defer source.Close()
	sum, err := statefile.PutBlob(ctx, s.blobs, func(blob *os.File) error {
		return errors.Join(fstree.CopyFile(ctx, blob, source), blob.Sync())
	})
	return plan.Blob(sum), err
}

// describe adds o to the diff. The hash makes an approval cover what is not shown.
// Each line of content starts with "+", so that none can pass for a heading.
func (s *snapshotter) describe(o Output) error {
	blob, err := os.Open(filepath.Join(s.blobs, string(o.Blob)))
	if err != nil {
		return err
	}
	defer blob.Close()
	text, err := io.ReadAll(io.LimitReader(blob, maxShown))
	if err != nil {
		return err
	}
	effect := "is new"
	if o.Overwrites {
		effect = "OVERWRITES the file that was last changed at " + time.Unix(0, o.Old.Modified).UTC().Format(time.RFC3339)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "=== %s %s (%d bytes, SHA-256 %s)\n", printable.Word(o.Path), effect, o.Size, o.Blob)
	if bytes.IndexByte(text, 0) >= 0 {
		text = nil
	}
	for line := range strings.Lines(string(text)) {
		b.WriteString("+" + strings.TrimSuffix(line, "\n") + "\n")
	}
	if rest := o.Size - int64(len(text)); rest > 0 {
		fmt.Fprintf(&b, "(%d bytes are not shown)\n", rest)
	}
	_, err = io.WriteString(s.diff, b.String())
	return err
}
