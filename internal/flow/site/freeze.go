package site

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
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

	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/text/printable"
)

const (
	blobsName = "blobs"

	maxOutputs     = 10_000  // files and folders
	maxOutputBytes = 1 << 30 // in all
	maxShown       = 1 << 20 // bytes of one file in the diff
)

// An output is a frozen file.
type output struct {
	Path       string     `json:"Path"` // relative to the data room
	Blob       plan.Blob  `json:"Blob"`
	Size       int64      `json:"Size"`
	Overwrites bool       `json:"Overwrites"`
	Old        plan.Stamp `json:"Old"` // of what it overwrites
}

// A freezer copies the outputs, which no task has open any more, and describes them.
type freezer struct {
	room    *room
	from    *os.Root
	blobs   string
	diff    io.Writer
	entries int
	bytes   int64
	frozen  []output
}

func (r *room) snapshot(ctx context.Context, dir string) error {
	f := freezer{room: r, blobs: filepath.Join(dir, blobsName)}
	err := errors.Join(ensure(r.outputs()), os.RemoveAll(f.blobs), ensure(f.blobs))
	if err != nil {
		return err
	}
	if f.from, err = os.OpenRoot(r.outputs()); err != nil {
		return err
	}
	defer f.from.Close()
	err = write(filepath.Join(dir, DiffFile), func(diff *os.File) error {
		f.diff = diff
		return fs.WalkDir(f.from.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			if err := errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			return f.visit(name, entry)
		})
	})
	if err != nil {
		return fmt.Errorf("cannot keep the outputs: %w", err)
	}
	return save(filepath.Join(dir, manifestFile), f.frozen)
}

func (f *freezer) visit(name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	o := output{Path: path.Join(outputsName, name), Size: info.Size()}
	if f.entries++; f.entries > maxOutputs || info.Mode().IsRegular() && o.Size > maxOutputBytes-f.bytes {
		return hint.With(fmt.Errorf("they are more than %d files or %d MiB", maxOutputs, maxOutputBytes>>20), "remove some from "+f.room.outputs())
	}
	if why := objection(o.Path, info.Mode()); why != "" {
		if _, err := fmt.Fprintf(f.diff, "=== %s is left out: %s\n", printable.Word(o.Path), why); err != nil || !info.IsDir() {
			return err
		}
		return fs.SkipDir
	}
	// A task may have left it unreadable.
	if err := f.from.Chmod(name, info.Mode().Perm()|0o700); err != nil || info.IsDir() {
		return err
	}
	if o.Blob, err = f.copy(name, o.Size); err != nil {
		return err
	}
	o.Old = f.room.stamp(o)
	o.Overwrites = o.Old.Exists
	f.frozen, f.bytes = append(f.frozen, o), f.bytes+o.Size
	return f.describe(o)
}

// stamp describes what is now in the place of o.
func (r *room) stamp(o output) plan.Stamp {
	info, err := os.Lstat(filepath.Join(r.project.Root, o.Path))
	if err != nil {
		return plan.Stamp{}
	}
	return plan.StampOf(info)
}

// objection says why an entry cannot be delivered, or nothing.
func objection(name string, mode fs.FileMode) string {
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

func (f *freezer) copy(name string, size int64) (plan.Blob, error) {
	source, err := f.from.Open(name)
	if err != nil {
		return "", err
	}
	defer source.Close()
	draft, hash := filepath.Join(f.blobs, "new"), sha256.New()
	err = write(draft, func(to *os.File) error {
		_, err := io.CopyN(io.MultiWriter(to, hash), source, size)
		return err
	})
	if err != nil {
		return "", err
	}
	blob := hex.EncodeToString(hash.Sum(nil))
	return plan.Blob(blob), os.Rename(draft, filepath.Join(f.blobs, blob))
}

// describe gives the hash, so that an approval of the diff covers what that does
// not show. Content is marked line by line, and so cannot pass for a heading.
func (f *freezer) describe(o output) error {
	blob, err := os.Open(filepath.Join(f.blobs, string(o.Blob)))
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
	_, err = io.WriteString(f.diff, b.String())
	return err
}
