// Package stage lets a command work on a copy or an overlay of a directory, and turns
// what it did there into a plan. It only ever reads the real directory. Start at
// [Stage.Prepare] and [Stage.Changes].
//
// The plan comes from two trees, the one before the command and the one after:
// changes.go reads them, match.go finds where each entry came from, restrict.go and
// filter.go take back what no plan may do, and order.go lists the operations.
package stage

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"sbx/internal/fstree"
	"sbx/internal/plan"
	"sbx/internal/statefile"
)

// A Kind is a way to make a stage.
type Kind string

// The kinds.
const (
	Copy    Kind = "copy"    // behaves as the real tree does
	Overlay Kind = "overlay" // starts at once
)

// What a stage's directory holds.
const (
	treeName   = "tree" // the copy, or the overlay's upper directory
	workName   = "work"
	recordName = "record"
	leftName   = "left-out"
)

const recordVersion = 1

// A Stage is a copy or an overlay of one project.
type Stage struct {
	// IsProgram, if it is set, is passed on as plan.Policy.IsProgram.
	IsProgram func(target string) bool
	// Protected, if it is set, returns what the nested repositories protect.
	// All paths are relative to the root.
	Protected func(repositories []string) ([]string, error)

	dir      string
	progress func(done, total int)
	record   record
}

// A record is what a stage knows from before the command ran. It is stored as
// a gob, which keeps every byte of a name. Its field names are frozen, since gob
// silently drops a field that was renamed.
type record struct {
	Version int
	Kind    Kind
	Project plan.Project
	Began   int64 // a change time that no earlier change has
	Tree    *node // what was copied; of an overlay, the root alone

	Indexes map[string]string // of an overlay: the Content of git's indexes, by path
}

// Dirs are what a sandbox mounts in the project's place: Copy, or else an overlay.
type Dirs struct{ Copy, Upper, Work string }

// New returns a stage in the empty directory dir. If progress is not nil, it is
// called with the number of entries copied so far.
func New(kind Kind, dir string, progress func(done, total int)) *Stage {
	if progress == nil {
		progress = func(int, int) {}
	}
	return &Stage{dir: dir, progress: progress, record: record{Kind: kind}}
}

// Resume returns the stage that was prepared in dir. The error is
// fs.ErrNotExist if it never got that far, so that no command ran in it.
func Resume(dir string) (*Stage, error) {
	f, err := os.Open(filepath.Join(dir, recordName))
	if err != nil {
		return nil, fmt.Errorf("resume the stage: %w", err)
	}
	defer f.Close()
	s := New("", dir, nil)
	if err := gob.NewDecoder(f).Decode(&s.record); err != nil {
		return nil, fmt.Errorf("read %s: %w", f.Name(), err)
	}
	if s.record.Version != recordVersion || s.record.Tree == nil {
		return nil, fmt.Errorf("%s has format %d, but this sbx reads format %d", f.Name(), s.record.Version, recordVersion)
	}
	return s, nil
}

// Dir returns the stage's directory.
func (s *Stage) Dir() string { return s.dir }

// Root returns the project's directory, once the stage is prepared.
func (s *Stage) Root() string { return s.record.Project.Root }

func (s *Stage) tree() string { return filepath.Join(s.dir, treeName) }

// Prepare makes the copy or the overlay of p.
func (s *Stage) Prepare(ctx context.Context, p plan.Project) (Dirs, error) {
	s.record.Version, s.record.Project = recordVersion, p
	dirs, err := s.prepare(ctx)
	if err == nil {
		s.record.Began, err = nextTick(s.dir)
	}
	if err == nil {
		err = s.save()
	}
	if err != nil {
		return Dirs{}, fmt.Errorf("stage %s: %w", p.Root, err)
	}
	return dirs, nil
}

func (s *Stage) prepare(ctx context.Context) (Dirs, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return Dirs{}, err
	}
	if err := os.Mkdir(s.tree(), 0o700); err != nil {
		return Dirs{}, err
	}
	switch s.record.Kind {
	case Copy:
		return Dirs{Copy: s.tree()}, s.copyProject(ctx)
	case Overlay:
		info, err := os.Stat(s.record.Project.Root)
		if err != nil {
			return Dirs{}, err
		}
		s.record.Tree = &node{Mode: info.Mode()}
		if s.record.Indexes, err = s.indexSums(); err != nil {
			return Dirs{}, err
		}
		work := filepath.Join(s.dir, workName)
		// The upper directory lends its mode to the overlay's root.
		return Dirs{Upper: s.tree(), Work: work}, errors.Join(os.Mkdir(work, 0o700), os.Chmod(s.tree(), info.Mode()))
	}
	return Dirs{}, fmt.Errorf("%q is not a kind of stage", s.record.Kind)
}

// nextTick waits until the clock that dates files has moved on, and returns its
// time. A change time then tells what came before the call from what came after.
func nextTick(dir string) (int64, error) {
	var first int64
	for i := range 3000 { // the coarsest file systems count in steps of two seconds
		if err := os.Chmod(dir, 0o700); err != nil {
			return 0, err
		}
		n, err := fstree.Lstat(dir)
		switch {
		case err != nil:
			return 0, err
		case i == 0:
			first = n.Changed
		case n.Changed > first:
			return n.Changed, nil
		default:
			time.Sleep(time.Millisecond)
		}
	}
	return 0, fmt.Errorf("the file system of %s keeps no change times", dir)
}

func (s *Stage) save() error {
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return statefile.WriteIn(root, recordName, 0o600, func(f *os.File) error { return gob.NewEncoder(f).Encode(s.record) })
}

// Remove deletes the stage's directory, whatever modes the command left in it.
func (s *Stage) Remove() error {
	// Without its record, a stage that is half gone cannot be taken for deletions.
	if err := os.Remove(filepath.Join(s.dir, recordName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fstree.Remove(s.dir)
}
