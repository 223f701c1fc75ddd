package show

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"

	"sbx/internal/plan"
	"sbx/internal/text/printable"
	"sbx/internal/text/textfile"
	"sbx/internal/text/units"
)

// The limits on text. A full summary keeps only the first.
const (
	maxFile      = 1 << 20  // bytes of a file that is compared
	maxRead      = 32 << 20 // bytes of all files
	maxFileLines = 200
	maxLines     = 5000
	maxWidth     = 500 // bytes of a line
)

// A LineKind is the part that a line plays in a unified diff.
type LineKind string

// The kinds of line.
const (
	Hunk    LineKind = "hunk" // the line numbers of what follows
	Same    LineKind = "same"
	Added   LineKind = "added"
	Removed LineKind = "removed"
	Remark  LineKind = "remark" // the line before has no line break
)

// A Line is a line of a unified diff, with its leading mark.
type Line struct {
	Kind LineKind `json:"kind"`
	Text string   `json:"text"`
}

// Why there is no diff.
var (
	errBinary  = errors.New("not text")
	errLarge   = errors.New("too large to compare")
	errNotFile = errors.New("it replaces a link")
)

// A differ holds what is left of the limits.
type differ struct {
	read, lines, fileLines, width int
	shortened                     bool
}

func newDiffer(full bool) *differ {
	if full {
		return &differ{read: math.MaxInt, lines: math.MaxInt, fileLines: math.MaxInt, width: math.MaxInt}
	}
	return &differ{read: maxRead, lines: maxLines, fileLines: maxFileLines, width: maxWidth}
}

func (d *differ) clip(text string) string {
	if len(text) <= d.width {
		return text
	}
	d.shortened = true
	head := strings.ToValidUTF8(text[:d.width], "")
	return fmt.Sprintf("%s… (%s)", head, units.Count(utf8.RuneCountInString(text[len(head):]), "more character"))
}

// compare gives a write its size, and its diff against the file old of the real
// tree, which may be "".
func (b *builder) compare(c *Change, op plan.Operation, old string) {
	blob := filepath.Join(b.Blobs, filepath.Base(string(op.Blob)))
	if op.Blob == "" {
		c.Size = new(int64(len(op.Content)))
	} else if info, err := os.Stat(blob); err == nil {
		c.Size = new(info.Size())
	} else {
		c.Note = "the new content is no longer kept"
		return
	}
	if b.differ.read <= 0 || b.differ.lines <= 0 {
		c.Note, b.differ.shortened = "text not shown", true
		return
	}
	var before []byte
	var err error
	after := []byte(op.Content)
	switch {
	case *c.Size > maxFile:
		err = errLarge
	case op.Blob != "":
		after, err = textfile.Read(blob, maxFile)
	}
	if err == nil && old != "" {
		before, err = b.readOld(old)
	}
	b.differ.read -= len(before) + len(after)
	if err == nil && old != "" && bytes.Equal(before, after) {
		c.Note = "the content stays the same"
		return
	}
	if err == nil {
		c.Diff, c.Note, err = b.differ.diff(before, after)
	}
	switch {
	case errors.Is(err, errBinary), errors.Is(err, errLarge), errors.Is(err, errNotFile):
		c.Note = err.Error()
	case err != nil:
		c.Note = "cannot be compared: " + printable.Line(err.Error())
	case old == "" && c.Effect == Overwritten && c.Note == "":
		c.Note = "only the new text is shown"
	}
}

func (b *builder) readOld(name string) ([]byte, error) {
	switch info, err := b.Root.Lstat(name); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errNotFile
	case info.Size() > maxFile:
		return nil, errLarge
	}
	f, err := b.Root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return textfile.ReadOpen(f, maxFile)
}

// asText takes data without a NUL for text, as git does. It decodes UTF-16 only
// if a byte order mark declares it and nothing is lost, and returns that mark.
func asText(data []byte) (text []byte, mark string, err error) {
	if bytes.IndexByte(data, 0) < 0 {
		return data, "", nil
	}
	// With a NUL in it, only marked UTF-16 decodes. U+FFFD is what bad UTF-16 turns into.
	decoded, err := textfile.Decode(data)
	if err != nil || strings.Contains(decoded, "\uFFFD") {
		return nil, "", errBinary
	}
	return []byte(decoded), string(data[:2]), nil
}

// Compare returns the whole unified diff of two files. It reports false if one is
// not text. A note says what the lines do not show.
func Compare(before, after []byte) (lines []Line, note string, isText bool) {
	lines, note, err := newDiffer(true).diff(before, after)
	return lines, note, err == nil
}

// diff uses an anchored diff, which takes O(n log n) time on any input.
func (d *differ) diff(before, after []byte) (lines []Line, note string, err error) {
	old, oldMark, err := asText(before)
	if err != nil {
		return nil, "", err
	}
	text, mark, err := asText(after)
	if err != nil {
		return nil, "", err
	}
	_, hunks, differs := strings.Cut(string(diff.Diff("old", old, "new", text)), "+++ new\n")
	if mark != oldMark && len(before) > 0 {
		if !differs {
			return nil, "only the encoding changes", nil
		}
		note = "the encoding changes too"
	}
	kinds := map[byte]LineKind{'@': Hunk, ' ': Same, '+': Added, '-': Removed, '\\': Remark}
	for line := range strings.Lines(hunks) {
		if len(lines) == d.fileLines || d.lines == 0 {
			d.shortened = true
			return lines, units.Count(strings.Count(hunks, "\n")-len(lines), "more line") + " not shown", nil
		}
		d.lines--
		lines = append(lines, Line{kinds[line[0]], d.clip(printableWithTabs(strings.TrimSuffix(line, "\n")))})
	}
	return lines, note, nil
}

// printableWithTabs is printable.Line, but keeps tabs: they can only move to the right.
func printableWithTabs(line string) string {
	parts := strings.Split(line, "\t")
	for i, part := range parts {
		parts[i] = printable.Line(part)
	}
	return strings.Join(parts, "\t")
}
