// Package apply carries out the steps of a checked plan, and takes them back.
//
// Applying and rolling back are both a transaction:
//
//  1. A simulation works out every change without making one (simulate.go).
//  2. New entries are built in a private staging directory on the root's file
//     system (build.go), and the list of changes goes to disk as the journal.
//  3. The changes are made (transaction.go). Each is a rename or a chmod, so each
//     can be undone on a full disk. What leaves the tree is renamed into staging.
//  4. After a sync, one small write commits. Only then is old data deleted
//     (cleanup.go).
//
// Recovery undoes a transaction that has not committed (undo.go), and cleans up
// after one that has. Staging is the directory of backups itself, if a rename can
// reach that. Otherwise it lies in the root, and step 3 copies it to the backups.
//
// A power cut is like a kill on a file system that stores changes of metadata
// in order, as ext4 and XFS do. On others it may leave the tree between the two
// states, but nothing old has been deleted by then.
//
// Start at [Apply], [Rollback] and [Recover]. The caller must not let two calls for
// one root overlap.
package apply

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/hint"
	"sbx/internal/plan"
)

// A Request is a checked plan and the directories that it needs.
type Request struct {
	Root     string // absolute, and through no symlink
	Dir      string // this plan's own directory, for its journal and backups
	Blobs    string
	Steps    []plan.Step
	Base     plan.Base
	Progress func(done, total int) // may be nil
}

// Apply carries out all of the steps or none. If it can neither finish
// nor undo its work, the plan is left Interrupted.
func Apply(ctx context.Context, req Request) error { return realSystem().apply(ctx, req) }

func (s *system) apply(ctx context.Context, req Request) error {
	if err := os.MkdirAll(req.Dir, 0o700); err != nil {
		return err
	}
	t, err := begin(s, req.Dir, req.Root)
	if err != nil {
		return err
	}
	defer t.close()
	if t.status.state == Applied {
		return errors.New("the plan is already applied")
	}

	sim, err := newSimulation(t.areas)
	if err != nil {
		return err
	}
	for _, step := range req.Steps {
		if err := sim.follow(step); err != nil {
			return failedAt(step.Operation, err)
		}
	}
	// The base is checked after the simulation, and each entry against the simulation just
	// before it is changed, so no edit goes unnoticed.
	base := Refresh(req.Dir, req.Base)
	if t.journal.Watched, err = checkBase(t.areas, base); err != nil {
		return err
	}
	sim.finish(&t.journal)

	err = t.run(ctx, Applied, req.Progress, func() error {
		if err := t.build(ctx, sim.tasks, req.Blobs); err != nil {
			return err
		}
		// Building can take long, and a directory is later moved without a look inside.
		if len(sim.tasks) > 0 {
			if _, err := checkBase(t.areas, base); err != nil {
				return err
			}
		}
		return t.save(recordFile, record{t.header.Root, sim.history, t.journal.Made, t.journal.Before, t.rootID()})
	})
	if err == nil {
		reserve(req.Dir)
	}
	return err
}

// Recover ends an Apply, Rollback or Recover that was cut short, and returns the
// state that the tree is in. Edits made since that are in its way go to [Kept].
func Recover(dir string) (State, error) { return realSystem().recover(dir) }

func (s *system) recover(dir string) (State, error) {
	if state, err := Inspect(dir); err != nil || state != Interrupted {
		return state, err
	}
	t, err := resume(s, dir)
	if err != nil {
		return Interrupted, err
	}
	defer t.close()
	if err := t.finish(); err != nil {
		return Interrupted, err
	}
	return t.status.state, nil
}

// DropBackups frees the space that a plan's backups take, after which it cannot
// be rolled back. What [Kept] lists stays.
func DropBackups(dir string) error {
	if _, err := settledStatus(dir); err != nil {
		return err
	}
	opened, err := openDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer opened.Close()
	sys := realSystem()
	// The record goes first, so that no rollback starts from half of the backups.
	if err := sys.in(opened, recordFile).removeAll(); err != nil {
		return err
	}
	if err := opened.Sync(); err != nil {
		return err
	}
	releaseReserve(dir)
	return sys.in(opened, backupDir).removeAll()
}

// Kept lists the later edits that a rollback or a recovery took out of the tree.
// They are the user's to delete.
func Kept(dir string) ([]string, error) {
	slots, err := os.ReadDir(filepath.Join(dir, keptDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var kept []string
	for _, slot := range slots {
		slotDir := filepath.Join(dir, keptDir, slot.Name())
		entries, err := os.ReadDir(slotDir)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			kept = append(kept, filepath.Join(slotDir, e.Name()))
		}
	}
	return kept, nil
}

// failedAt adds the number of the operation, if there is one, and advice.
func failedAt(operation int, err error) error {
	if operation > 0 {
		err = fmt.Errorf("operation %d: %w", operation, err)
	}
	if errors.Is(err, ErrChanged) {
		return hint.With(err, "make the plan again from the files as they are now")
	}
	return err
}
