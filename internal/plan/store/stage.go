package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"sbx/internal/audit"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/plan/stage"
	"sbx/internal/text/printable"
)

// ErrNoChanges is the error of SubmitStage for a command that changed nothing.
var ErrNoChanges = errors.New("the command changed nothing")

// What a stage's claim holds.
func (c *claim) stage() string { return filepath.Join(c.dir, "stage") }
func (c *claim) began() string { return filepath.Join(c.dir, "began.json") }

// NewStage returns a stage for a run. Unless it is submitted or removed, the next
// Open after this process makes a plan of it.
func (d *Store) NewStage(kind stage.Kind, progress func(done, total int)) (*stage.Stage, error) {
	c, err := d.newClaim(stagesFolder)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(writeStored(c.began(), time.Now()), os.Mkdir(c.stage(), 0o700)); err != nil {
		c.discard()
		return nil, err
	}
	s := stage.New(kind, c.stage(), progress)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stages[s] = c
	return s, nil
}

// SubmitStage makes a plan of what was done in s, and removes s. After an error
// other than ErrNoChanges the stage stays, and the next Open tries again. With
// ErrNoChanges, the record has only its LeftOutDir.
func (d *Store) SubmitStage(ctx context.Context, s *stage.Stage, description string, run audit.RunID) (Record, []stage.LeftOut, error) {
	d.mu.Lock()
	c, ok := d.stages[s]
	delete(d.stages, s)
	d.mu.Unlock()
	if !ok {
		return Record{}, nil, errors.New("the stage is not open at this desk")
	}
	defer c.release()
	r, leftOut, err := d.submitStage(ctx, c, s, description, run)
	if err != nil && !errors.Is(err, ErrNoChanges) {
		err = hint.With(err, fmt.Sprintf("the work is kept in %s, and the next `sbx plan` command tries again", c.stage()))
	}
	return r, leftOut, err
}

func (d *Store) submitStage(ctx context.Context, c *claim, s *stage.Stage, description string, run audit.RunID) (Record, []stage.LeftOut, error) {
	began, err := readStored[time.Time](c.began())
	if err != nil {
		return Record{}, nil, err
	}
	draft, err := d.newClaim(draftsFolder)
	if err != nil {
		return Record{}, nil, err
	}
	defer draft.discard()
	f := folder(draft.dir)
	if err := os.Mkdir(f.blobs(), 0o700); err != nil {
		return Record{}, nil, err
	}
	s.IsProgram = d.programOutside(s.Root())
	s.Protected = func(repositories []string) ([]string, error) { return d.protectedIn(s.Root(), repositories) }
	changes, err := s.Changes(ctx, f.blobs())
	if err != nil {
		return Record{}, nil, err
	}
	kept, err := d.keepLeftOut(c, changes.LeftOutDir)
	if err != nil {
		return Record{}, nil, err
	}
	if changes.Plan == nil || len(changes.Plan.Operations) == 0 {
		d.dropStage(c)
		return Record{LeftOutDir: kept}, changes.LeftOut, ErrNoChanges
	}
	project := changes.Project
	changes.Plan.Root, changes.Plan.Description = project.Root, description
	if _, err := plan.Parse(changes.Plan.Encode()); err != nil { // it could be stored, but never read
		return Record{}, nil, fmt.Errorf("the changes do not fit in a plan: %s", err.Error())
	}
	origin := Origin{Kind: Stage, Root: project.Root, Run: run, Hidden: project.Hidden, Protected: project.Protected, Key: c.key()}
	r, err := d.file(f, changes.Plan, Record{Origin: origin, Created: began, LeftOut: leftOutLines(changes.LeftOut), LeftOutDir: kept}, changes.Base)
	if err == nil {
		d.dropStage(c)
	}
	return r, changes.LeftOut, err
}

// keepLeftOut moves dir, unless it is "", to where it outlasts the stage and the
// plan, if there is one. It is the user's to delete.
func (d *Store) keepLeftOut(c *claim, dir string) (kept string, err error) {
	if dir == "" {
		return "", nil
	}
	kept = filepath.Join(d.dir, leftOutFolder, filepath.Base(c.dir))
	// An earlier try at this stage may have got this far.
	if err := errors.Join(os.RemoveAll(kept), os.MkdirAll(filepath.Dir(kept), 0o700)); err != nil {
		return "", err
	}
	return kept, os.Rename(dir, kept)
}

func leftOutLines(all []stage.LeftOut) (lines []string) {
	for _, l := range all {
		lines = append(lines, printable.Word(l.Path)+": "+printable.Line(l.Why))
	}
	return shortened(lines)
}

func shortened(lines []string) []string {
	const most = 100
	if len(lines) > most {
		return append(lines[:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	return lines
}

func (c *claim) key() string { return "stage " + filepath.Base(c.dir) }

func (d *Store) dropStage(c *claim) {
	err := stage.New(stage.Copy, c.stage(), nil).Remove() // every kind goes the same way
	if err == nil {
		err = fstree.Remove(c.dir)
	}
	if err != nil {
		d.noticef("cannot remove the stage %s: %v", c.dir, err)
	}
}

// rescue makes a plan of a stage whose sbx is gone.
func (d *Store) rescue(c *claim) error {
	_, filed, err := d.findKey(c.key())
	if err != nil {
		return err
	}
	s, err := stage.Resume(c.stage())
	if filed || errors.Is(err, fs.ErrNotExist) { // spent, or no command ever ran in it
		d.dropStage(c)
		return nil
	} else if err != nil {
		return err
	}
	r, leftOut, err := d.submitStage(context.Background(), c, s, "the work of a staged run that was interrupted", "")
	if err == nil {
		d.note(r, audit.PlanRecovered, "made from an interrupted stage")
		d.noticef("recovered an interrupted staged run in %s as plan %s; its work may be unfinished", r.Root, r.ID)
	} else if !errors.Is(err, ErrNoChanges) {
		return err
	}
	for _, l := range leftOut {
		d.noticef("left out of an interrupted staged run: %s: %s", l.Path, l.Why)
	}
	if r.LeftOutDir != "" {
		d.noticef("the files that were left out are kept in %s", r.LeftOutDir)
	}
	return nil
}
