package summary

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/plan/show"
	"sbx/internal/snapshot"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
)

// maxCompared is the size above which a file is only named.
const maxCompared = 8 << 20

// Name returns the path of c from project on, with a slash after a directory.
func Name(project string, c snapshot.Change) string {
	name, _ := filepath.Rel(project, c.Path) // both are full paths
	if (c.Before == nil || c.Before.Mode.IsDir()) && (c.After == nil || c.After.Mode.IsDir()) {
		name += "/"
	}
	return printable.Word(name)
}

// WriteStat prints a line for each change. A damaged object is an error, after the rest.
func (s Summary) WriteStat(w io.Writer, store *snapshot.Store, project string) error {
	t := table.New(w)
	err := s.each(store, project, func(c snapshot.Change, d difference) {
		if d.lines != nil {
			added, removed := d.counts()
			d.notes = append([]string{fmt.Sprintf("+%d -%d", added, removed)}, d.notes...)
		}
		t.Row(verb(c), Name(project, c), strings.Join(d.notes, "; "))
	})
	return errors.Join(err, t.Flush())
}

// WritePatch prints a unified diff for text, and a line for what that cannot show.
func (s Summary) WritePatch(w io.Writer, store *snapshot.Store, project string) error {
	return s.each(store, project, func(c snapshot.Change, d difference) {
		if d.notes != nil {
			fmt.Fprintf(w, "%s %s: %s\n", verb(c), Name(project, c), strings.Join(d.notes, "; "))
		}
		if d.lines == nil {
			return
		}
		name, _ := filepath.Rel(project, c.Path)
		side := func(prefix string, e *snapshot.Entry) string {
			if !e.IsFile() {
				return "/dev/null"
			}
			return printable.Line(prefix + name)
		}
		fmt.Fprintf(w, "--- %s\n+++ %s\n", side("a/", c.Before), side("b/", c.After))
		for _, line := range d.lines {
			fmt.Fprintln(w, line.Text)
		}
	})
}

// A File is a change as text, all of it printable.
type File struct {
	Path    string `json:"path"`
	Change  string `json:"change"`
	Note    string `json:"note"`
	Added   int    `json:"added"`
	Removed int    `json:"removed"`
	Diff    string `json:"diff"` // the hunks
}

// FileDiffs returns the first maxFiles changes, with hunks of up to maxText bytes in all,
// and how many changes are left. Errors are as in WriteStat.
func (s Summary) FileDiffs(store *snapshot.Store, project string, maxFiles, maxText int) (files []File, more int, err error) {
	s.Changes = slices.DeleteFunc(slices.Clone(s.Changes), ImpliedByEntries)
	more = max(0, len(s.Changes)-maxFiles)
	s.Changes = s.Changes[:len(s.Changes)-more]
	err = s.each(store, project, func(c snapshot.Change, d difference) {
		f, hunks := File{Path: Name(project, c), Change: verb(c)}, strings.Builder{}
		f.Added, f.Removed = d.counts()
		for _, line := range d.lines {
			hunks.WriteString(line.Text + "\n")
		}
		if hunks.Len() <= maxText {
			f.Diff, maxText = hunks.String(), maxText-hunks.Len()
		} else {
			d.notes = append(d.notes, "too long to show here")
		}
		f.Note = strings.Join(d.notes, "; ")
		files = append(files, f)
	})
	return files, more, err
}

func verb(c snapshot.Change) string {
	switch {
	case c.Before == nil:
		return "created"
	case c.After == nil:
		return "deleted"
	}
	return "changed"
}

// A difference is a change as text. All of it is printable.
type difference struct {
	lines []show.Line
	notes []string
}

func (d difference) counts() (added, removed int) {
	counts := map[show.LineKind]int{}
	for _, line := range d.lines {
		counts[line.Kind]++
	}
	return counts[show.Added], counts[show.Removed]
}

func (s Summary) each(store *snapshot.Store, project string, write func(snapshot.Change, difference)) (first error) {
	for _, c := range s.Changes {
		if ImpliedByEntries(c) {
			continue
		}
		d, err := differenceOf(store, c)
		if err != nil {
			d.notes = append(d.notes, "cannot be compared")
			first = cmp.Or(first, fmt.Errorf("%s: %w", Name(project, c), err))
		}
		write(c, d)
	}
	return first
}

func differenceOf(store *snapshot.Store, c snapshot.Change) (d difference, err error) {
	b, a := c.Before, c.After
	if b != nil && a != nil && b.Mode.Type() == a.Mode.Type() && b.Mode != a.Mode {
		d.notes = append(d.notes, fmt.Sprintf("mode %03o -> %03o", fstree.RawMode(b.Mode), fstree.RawMode(a.Mode)))
		if a.IsDir() || a.IsSaved() && a.Sum == b.Sum {
			return d, nil
		}
	}
	var kinds []string
	var contents [2][]byte
	readable := true
	for i, e := range [...]*snapshot.Entry{b, a} {
		if e == nil {
			continue
		}
		kinds = append(kinds, describe(e))
		if readable = readable && e.IsFile() && e.IsSaved() && e.Size <= maxCompared; readable {
			if contents[i], err = store.Read(e.Sum); err != nil {
				return d, err
			}
		}
	}
	note := strings.Join(kinds, " -> ")
	if readable {
		var remark string
		var isText bool
		if d.lines, remark, isText = show.Compare(contents[0], contents[1]); !isText {
			note = "binary, " + note
		} else if d.lines != nil || remark != "" {
			note = remark
		}
	}
	if note != "" {
		d.notes = append(d.notes, note)
	}
	return d, nil
}

func describe(e *snapshot.Entry) string {
	switch {
	case e.Skipped == snapshot.Rebuildable:
		return "a folder that can be rebuilt, and is not saved"
	case e.Mode.IsDir():
		return "a folder"
	case e.IsLink():
		return "a link to " + printable.Word(e.Target)
	case e.Skipped == snapshot.Special:
		return "a special file"
	case !e.IsSaved():
		return units.Bytes(e.Size) + ", not saved"
	}
	return units.Bytes(e.Size)
}
