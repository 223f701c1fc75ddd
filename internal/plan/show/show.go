// Package show sums up a plan for the person who is to approve it. A Summary is
// plain data, in which no text can control a terminal or break a line. Start at [Build].
package show

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"sbx/internal/plan"
	"sbx/internal/text/printable"
)

// A Name is a path, with any bytes in it.
type Name string

// String quotes the name if that is needed to see where it ends.
func (n Name) String() string { return printable.Word(string(n)) }

// MarshalText spells out what is not printable.
func (n Name) MarshalText() ([]byte, error) { return []byte(printable.Line(string(n))), nil }

// An Effect is what a change means for the files that are there.
type Effect string

// The effects, the most serious first.
const (
	Deleted     Effect = "deleted"
	Overwritten Effect = "overwritten"
	Moved       Effect = "moved"
	Created     Effect = "created"
	Permissions Effect = "permissions"
)

// A Summary is what a plan does.
type Summary struct {
	Description string   `json:"description"`
	Changes     []Change `json:"changes"` // in the plan's order
	Git         []Git    `json:"git"`
	Shortened   bool     `json:"shortened"` // a full summary would show more text
}

// A Change is one operation.
type Change struct {
	Operation int     `json:"operation"` // counted from 1
	Op        plan.Op `json:"op"`
	Effect    Effect  `json:"effect"`
	Path      Name    `json:"path"`
	To        Name    `json:"to,omitempty"`
	Mode      string  `json:"mode,omitempty"`     // in octal, if the plan sets one
	OldMode   string  `json:"old_mode,omitempty"` // before a chmod or a write
	Size      *int64  `json:"size,omitempty"`     // of what is written
	Loss      *Loss   `json:"loss,omitempty"`
	Carries   Name    `json:"carries,omitempty"` // a protected path that goes along with a directory
	Faulty    bool    `json:"faulty,omitempty"`  // it has a problem
	Diff      []Line  `json:"diff,omitempty"`
	Note      string  `json:"note,omitempty"` // why the diff is missing or cut
}

// count is 1, but a deleted directory counts with its files.
func (c Change) count() int {
	if c.Loss != nil && c.Loss.IsDir {
		return 1 + c.Loss.Files
	}
	return 1
}

// A Loss is what a change deletes or overwrites.
type Loss struct {
	Today Name   `json:"today,omitempty"` // its present name, if an earlier operation moves it
	IsDir bool   `json:"folder"`
	Files int    `json:"files"`
	Size  *int64 `json:"size,omitempty"`  // of a file of the real tree
	Names []Name `json:"names,omitempty"` // of a directory's first files, from there on
}

// Git counts the changes that stay inside one .git directory.
type Git struct {
	Dir     Name           `json:"folder"`
	Effects map[Effect]int `json:"effects"`
}

// A Source is what a Summary is made from.
type Source struct {
	Plan  *plan.Plan
	Blobs string // the plan's directory of blobs
	Full  bool   // shorten no text

	// Root is nil for a plan whose tree has moved on, such as an applied one.
	// The Summary then has what the plan itself says.
	Root   *os.Root
	Report plan.Report // of the dry run on Root
}

// Build sums up a plan. Of the tree it reads only what the dry run found to be
// lost, so nothing that is hidden from the plan.
func Build(src Source) Summary {
	b := builder{Source: src, differ: newDiffer(src.Full)}
	s := Summary{Description: b.differ.clip(printable.Line(src.Plan.Description)), Changes: []Change{}, Git: []Git{}}
	faulty := map[int]bool{}
	for _, p := range src.Report.Problems {
		faulty[p.Operation] = true
	}
	gits, sumUp := map[string]Git{}, !slices.ContainsFunc(src.Plan.Operations, crossesGit)
	for i, op := range src.Plan.Operations {
		change := Change{Operation: i + 1, Op: op.Op, Path: Name(op.Path), To: Name(op.To), Faulty: faulty[i+1]}
		var found plan.Effect
		tried := src.Root != nil && !change.Faulty
		if tried {
			found = src.Report.Effects[i]
		}
		b.describe(&change, op, found, tried)
		if dir := gitDir(op); sumUp && dir != "" && !change.Faulty && !plan.IsProtected(op.Path) {
			if _, known := gits[dir]; !known {
				gits[dir] = Git{Name(dir), map[Effect]int{}}
				s.Git = append(s.Git, gits[dir])
			}
			gits[dir].Effects[change.Effect] += change.count()
			continue
		}
		if op.Op == plan.Write && !change.Faulty {
			b.compare(&change, op, found.Replaces)
		}
		s.Changes = append(s.Changes, change)
	}
	s.Shortened = b.differ.shortened
	return s
}

type builder struct {
	Source
	differ *differ
	names  int // how many filesIn has listed
}

// describe fills in c from what the dry run found, if it tried the operation.
func (b *builder) describe(c *Change, op plan.Operation, found plan.Effect, tried bool) {
	c.Carries = Name(found.Carries)
	if op.Mode != nil {
		c.Mode = octal(*op.Mode)
	}
	switch {
	case op.Op == plan.Delete:
		if c.Effect = Deleted; tried {
			c.Loss = b.loss(op.Path, found.Source, found.Was.IsDir(), found.Deletions)
		}
	case found.Deletions > 0 || found.Replaces != "":
		at := op.Path
		if op.Op == plan.Move || op.Op == plan.Copy {
			at = op.To
		}
		c.Effect, c.Loss = Overwritten, b.loss(at, found.Replaces, false, found.Deletions)
		if info, err := b.Root.Lstat(found.Replaces); err == nil && op.Mode != nil {
			c.OldMode = octal(info.Mode())
		}
	case op.Overwrite && !tried:
		c.Effect = Overwritten
	case op.Op == plan.Move:
		c.Effect = Moved
	case op.Op == plan.Chmod:
		if c.Effect = Permissions; tried {
			c.OldMode = octal(found.Was)
		}
	default:
		c.Effect = Created
	}
}

// loss describes what is lost at a path, and lies at today in the real tree.
func (b *builder) loss(at, today string, isDir bool, files int) *Loss {
	loss := &Loss{IsDir: isDir, Files: files}
	if today == "" {
		return loss
	}
	if today != path.Clean(at) {
		loss.Today = Name(today)
	}
	if info, err := b.Root.Lstat(today); err == nil && info.Mode().IsRegular() {
		loss.Size = new(info.Size())
	} else if err == nil && info.IsDir() {
		loss.Names = b.filesIn(today)
	}
	return loss
}

func (b *builder) filesIn(dir string) (names []Name) {
	_ = fs.WalkDir(b.Root.FS(), dir, func(name string, entry fs.DirEntry, _ error) error { // the count is the dry run's
		switch {
		case entry == nil || entry.IsDir():
		case b.names >= b.differ.fileLines:
			return fs.SkipAll
		default:
			names = append(names, Name(strings.TrimPrefix(name, dir+"/")))
			b.names++
		}
		return nil
	})
	return names
}

func octal(mode fs.FileMode) string { return fmt.Sprintf("%03o", mode.Perm()) }

// crossesGit reports whether op brings something into or out of a .git directory.
// What the plan does in there may then concern the user's own files.
func crossesGit(op plan.Operation) bool {
	return (op.Op == plan.Move || op.Op == plan.Copy) && gitDir(op) == "" && (plan.InGit(op.Path) || plan.InGit(op.To))
}

// gitDir returns the .git directory that op stays inside of, or "". What enters
// or leaves one is listed like any other change, as is the directory itself.
func gitDir(op plan.Operation) string {
	above := func(name string) (outermost string) {
		for dir := path.Dir(path.Clean(name)); dir != "." && dir != "/"; dir = path.Dir(dir) {
			if path.Base(dir) == ".git" {
				outermost = dir
			}
		}
		return outermost
	}
	dir := above(op.Path)
	if (op.Op == plan.Move || op.Op == plan.Copy) && above(op.To) != dir {
		return ""
	}
	return dir
}
