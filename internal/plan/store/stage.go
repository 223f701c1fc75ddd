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

// What a stage's tempDir holds.
func (tmp *tempDir) stage() string { return filepath.Join(tmp.dir, "stage") }
func (tmp *tempDir) began() string { return filepath.Join(tmp.dir, "began.json") }

// NewStage returns a stage for a run. Unless it is submitted or removed, the next
// Open after this process makes a plan of it.
func (s *Store) NewStage(kind stage.Kind, progress func(done, total int)) (*stage.Stage, error) {
	tmp, err := s.newTempDir(stagesDir)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(writeStored(tmp.began(), time.Now()), os.Mkdir(tmp.stage(), 0o700)); err != nil {
		tmp.discard()
		return nil, err
	}
	st := stage.New(kind, tmp.stage(), progress)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stages[st] = tmp
	return st, nil
}

// SubmitStage makes a plan of what was done in st, and removes st. After an error
// other than ErrNoChanges the stage stays, and the next Open tries again. With
// ErrNoChanges, the record has only its LeftOutDir.
func (s *Store) SubmitStage(ctx context.Context, st *stage.Stage, description string, run audit.RunID) (Record, []stage.LeftOut, error) {
	s.mu.Lock()
	tmp, ok := s.stages[st]
	delete(s.stages, st)
	s.mu.Unlock()
	if !ok {
		return Record{}, nil, errors.New("the stage is not open in this store")
	}
	defer tmp.release()
	r, leftOut, err := s.submitStage(ctx, tmp, st, description, run)
	if err != nil && !errors.Is(err, ErrNoChanges) {
		err = hint.With(err, fmt.Sprintf("the work is kept in %s, and the next `sbx plan` command tries again", tmp.stage()))
	}
	return r, leftOut, err
}

func (s *Store) submitStage(ctx context.Context, tmp *tempDir, st *stage.Stage, description string, run audit.RunID) (Record, []stage.LeftOut, error) {
	began, err := readStored[time.Time](tmp.began())
	if err != nil {
		return Record{}, nil, err
	}
	draft, err := s.newTempDir(draftsDir)
	if err != nil {
		return Record{}, nil, err
	}
	defer draft.discard()
	pd := planDir(draft.dir)
	if err := os.Mkdir(pd.blobs(), 0o700); err != nil {
		return Record{}, nil, err
	}
	st.IsProgram = s.programOutside(st.Root())
	st.Protected = func(repositories []string) ([]string, error) { return s.protectedIn(st.Root(), repositories) }
	changes, err := st.Changes(ctx, pd.blobs())
	if err != nil {
		return Record{}, nil, err
	}
	kept, err := s.keepLeftOut(tmp, changes.LeftOutDir)
	if err != nil {
		return Record{}, nil, err
	}
	if changes.Plan == nil || len(changes.Plan.Operations) == 0 {
		s.dropStage(tmp)
		return Record{LeftOutDir: kept}, changes.LeftOut, ErrNoChanges
	}
	project := changes.Project
	changes.Plan.Root, changes.Plan.Description = project.Root, description
	if _, err := plan.Parse(changes.Plan.Encode()); err != nil { // it could be stored, but never read
		return Record{}, nil, fmt.Errorf("the changes do not fit in a plan: %s", err.Error())
	}
	origin := Origin{Kind: Stage, Root: project.Root, Run: run, Hidden: project.Hidden, Protected: project.Protected, Key: tmp.key()}
	r, err := s.add(pd, changes.Plan, Record{Origin: origin, Created: began, LeftOut: leftOutLines(changes.LeftOut), LeftOutDir: kept}, changes.Base)
	if err == nil {
		s.dropStage(tmp)
	}
	return r, changes.LeftOut, err
}

// keepLeftOut moves dir, unless it is "", to where it outlasts the stage and the
// plan, if there is one. It is the user's to delete.
func (s *Store) keepLeftOut(tmp *tempDir, dir string) (kept string, err error) {
	if dir == "" {
		return "", nil
	}
	kept = filepath.Join(s.dir, leftOutDir, filepath.Base(tmp.dir))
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

func (tmp *tempDir) key() string { return "stage " + filepath.Base(tmp.dir) }

func (s *Store) dropStage(tmp *tempDir) {
	err := stage.New(stage.Copy, tmp.stage(), nil).Remove() // every kind goes the same way
	if err == nil {
		err = fstree.Remove(tmp.dir)
	}
	if err != nil {
		s.noticef("cannot remove the stage %s: %v", tmp.dir, err)
	}
}

// recoverStage makes a plan of a stage whose sbx is gone.
func (s *Store) recoverStage(tmp *tempDir) error {
	_, filed, err := s.findKey(tmp.key())
	if err != nil {
		return err
	}
	st, err := stage.Resume(tmp.stage())
	if filed || errors.Is(err, fs.ErrNotExist) { // it is a plan already, or no command ever ran in it
		s.dropStage(tmp)
		return nil
	} else if err != nil {
		return err
	}
	r, leftOut, err := s.submitStage(context.Background(), tmp, st, "the work of a staged run that was interrupted", "")
	if err == nil {
		s.tryLog(r, audit.PlanRecovered, "made from an interrupted stage")
		s.noticef("recovered an interrupted staged run in %s as plan %s; its work may be unfinished", r.Root, r.ID)
	} else if !errors.Is(err, ErrNoChanges) {
		return err
	}
	for _, l := range leftOut {
		s.noticef("left out of an interrupted staged run: %s: %s", l.Path, l.Why)
	}
	if r.LeftOutDir != "" {
		s.noticef("the files that were left out are kept in %s", r.LeftOutDir)
	}
	return nil
}
