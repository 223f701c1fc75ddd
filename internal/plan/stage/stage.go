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
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"sbx/internal/fstree"
	"sbx/internal/plan"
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
	s := New("", dir, nil)
	var err error
	if s.record, err = readRecord(dir, nil); err != nil {
		return nil, fmt.Errorf("resume the stage: %w", err)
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
	dirs, copied, err := s.prepare(ctx)
	if err == nil {
		s.record.Began, err = nextTick(s.dir)
	}
	if err == nil {
		err = s.save(copied)
	}
	if err != nil {
		return Dirs{}, fmt.Errorf("stage %s: %w", p.Root, err)
	}
	return dirs, nil
}

func (s *Stage) prepare(ctx context.Context) (_ Dirs, copied *fstree.Entry, err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return Dirs{}, nil, err
	}
	if err := os.Mkdir(s.tree(), 0o700); err != nil {
		return Dirs{}, nil, err
	}
	switch s.record.Kind {
	case Copy:
		copied, err = s.copyProject(ctx)
		return Dirs{Copy: s.tree()}, copied, err
	case Overlay:
		info, err := os.Stat(s.record.Project.Root)
		if err != nil {
			return Dirs{}, nil, err
		}
		s.record.Tree = &node{Mode: info.Mode()}
		if s.record.Indexes, err = s.indexSums(); err != nil {
			return Dirs{}, nil, err
		}
		work := filepath.Join(s.dir, workName)
		// The upper directory lends its mode to the overlay's root.
		return Dirs{Upper: s.tree(), Work: work}, nil, errors.Join(os.Mkdir(work, 0o700), os.Chmod(s.tree(), info.Mode()))
	}
	return Dirs{}, nil, fmt.Errorf("%q is not a kind of stage", s.record.Kind)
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

// Remove deletes the stage's directory, whatever modes the command left in it.
func (s *Stage) Remove() error {
	// Without its record, a stage that is half gone cannot be taken for deletions.
	if err := os.Remove(filepath.Join(s.dir, recordName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fstree.Remove(s.dir)
}
