package store

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"sbx/internal/config"
	"sbx/internal/plan"
	"sbx/internal/plan/apply"
	"sbx/internal/statefile"
)

// SubmitVerbatim keeps a plan that sbx has made of two snapshots: one of the kinds
// Undo and Held. fill puts its blobs in a directory. No cap holds for such a plan, and
// only a person can approve it.
func (s *Store) SubmitVerbatim(p *plan.Plan, o Origin, fill func(blobs string) error) (Record, error) {
	if first, found, err := s.findKey(o.Key); found || err != nil {
		return first, err
	}
	if _, err := plan.Parse(p.Encode()); err != nil { // it could be stored, but never read
		return Record{}, fmt.Errorf("the changes do not fit in a plan: %s", err.Error())
	}
	draft, err := s.newTempDir(draftsDir)
	if err != nil {
		return Record{}, err
	}
	defer draft.discard()
	pd := planDir(draft.dir)
	if err := os.Mkdir(pd.blobs(), 0o700); err != nil {
		return Record{}, err
	}
	if err := fill(pd.blobs()); err != nil {
		return Record{}, err
	}
	return s.add(pd, p, Record{Origin: o, Created: time.Now()}, nil)
}

func dryRunVerbatim(pd planDir, r Record, p *plan.Plan, base plan.Base) (plan.Report, error) {
	root, err := openRoot(r.Root)
	if err != nil {
		return plan.Report{}, err
	}
	defer root.Close()
	report := plan.Check(root, p, plan.Policy{Verbatim: true, Blobs: pd.blobs(), Base: base})
	if err := apply.CheckSpace(r.Root, string(pd), report.Totals); err != nil {
		report.Problems = append(report.Problems, asProblems(err)...)
	}
	return report, nil
}

// IsOpen reports whether a plan may yet be applied. It needs no open Store.
func IsOpen(paths config.Paths, id ID) bool {
	r, err := (&Store{dir: plansDir(paths)}).Get(id)
	return err == nil && r.State.Open()
}

// NewKeptDir makes a directory for files that are the user's to delete. Nothing prunes it.
func (s *Store) NewKeptDir() (string, error) {
	dir := filepath.Join(s.dir, leftOutDir, statefile.NewLongID())
	return dir, os.MkdirAll(dir, 0o700)
}

// Operations returns those of a plan, with no dry run.
func (s *Store) Operations(r Record) ([]plan.Operation, error) { return operationsIn(s.dir, r) }

// PeekOperations is Operations for a record from [Peek].
func PeekOperations(paths config.Paths, r Record) ([]plan.Operation, error) {
	return operationsIn(plansDir(paths), r)
}

func operationsIn(dir string, r Record) ([]plan.Operation, error) {
	p, err := planDir(filepath.Join(dir, string(r.ID))).readPlan(r)
	if err != nil {
		return nil, err
	}
	return p.Operations, nil
}
