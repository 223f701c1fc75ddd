package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"sbx/internal/audit"
	"sbx/internal/plan"
	"sbx/internal/statefile"
)

// Submit takes a copy of a plan and keeps it. A plan that is malformed, or whose
// root is not allowed, is refused with plan.Problems. One that only fails the
// dry run is kept, so that it can be looked at.
func (s *Store) Submit(from io.Reader, o Origin) (Record, error) {
	if first, found, err := s.findKey(o.Key); found || err != nil {
		return first, err
	}
	r, err := s.submit(from, o)
	if _, ok := errors.AsType[plan.Problems](err); ok && o.Kind != API { // whose caller could fill the log
		s.tryLog(Record{Root: o.Root, Origin: o}, audit.PlanRefused, err.Error())
	}
	return r, err
}

func (s *Store) submit(from io.Reader, o Origin) (Record, error) {
	raw, err := io.ReadAll(io.LimitReader(from, plan.MaxSize+1)) // Parse refuses one that long
	if err != nil {
		return Record{}, fmt.Errorf("cannot read the plan: %w", err)
	}
	p, err := plan.Parse(raw)
	if err != nil {
		return Record{}, err
	}
	if p.Root, o.Root, err = s.locate(p.Root, o); err != nil {
		return Record{}, asProblems(err)
	}
	draft, err := s.newTempDir(draftsDir)
	if err != nil {
		return Record{}, err
	}
	defer draft.discard()
	return s.add(planDir(draft.dir), p, Record{Origin: o, Created: time.Now()}, nil)
}

// SubmitWork keeps a plan that sbx itself has made of a sandbox's work on project,
// with a copy of its blobs. A second call with the same key returns the first's record.
func (s *Store) SubmitWork(p *plan.Plan, blobs fs.FS, project plan.Project, key string) (Record, error) {
	if first, found, err := s.findKey(key); found || err != nil {
		return first, err
	}
	draft, err := s.newTempDir(draftsDir)
	if err != nil {
		return Record{}, err
	}
	defer draft.discard()
	pd := planDir(draft.dir)
	if err := os.CopyFS(pd.blobs(), blobs); err != nil {
		return Record{}, err
	}
	origin := Origin{Kind: Stage, Root: project.Root, Hidden: project.Hidden, Protected: project.Protected, Key: key}
	return s.add(pd, p, Record{Origin: origin, Created: time.Now()}, nil)
}

// add completes r and gives the plan in draft its ID. A nil base is taken now.
func (s *Store) add(draft planDir, p *plan.Plan, r Record, base plan.Base) (Record, error) {
	content := p.Encode()
	if err := statefile.Write(draft.plan(), content, 0o600); err != nil {
		return Record{}, err
	}
	r.State, r.Root, r.Description, r.Digest = Pending, p.Root, p.Description, digestOf(content)
	report, err := s.dryRun(draft, r, p, base)
	if err != nil {
		if r.Origin.Kind != Stage && r.Origin.Kind != Held { // whose work is kept whatever has become of its root
			return Record{}, asProblems(err)
		}
		report.Problems = asProblems(err)
	}
	r.Totals, r.Problems = report.Totals, len(report.Problems)
	r.Totals.Operations = len(p.Operations) // even without a dry run
	if base == nil {
		base = report.Base
	}
	if root, err := openRoot(r.Root); err == nil { // the dry run has reported the error
		base.NoteContent(root)
		root.Close()
	}
	if err := draft.writeBase(base); err != nil {
		return Record{}, err
	}
	var isNew bool
	err = s.exclusively(func() (err error) {
		r, isNew, err = s.publish(draft, r)
		return err
	})
	if isNew {
		s.tryLog(r, audit.PlanSubmitted, "from "+string(r.Origin.Kind))
	}
	return r, err
}

// publish moves the draft into place, so a plan exists whole or not at all.
func (s *Store) publish(draft planDir, r Record) (_ Record, isNew bool, err error) {
	records, err := s.List()
	if err != nil {
		return Record{}, false, err
	}
	if first, found := withKey(records, r.Origin.Key); found {
		return first, false, nil
	}
	if len(records) > 0 {
		r.Number = records[len(records)-1].Number
	}
	r.Number, r.Updated = r.Number+1, time.Now()
	for r.ID == "" || slices.ContainsFunc(records, func(other Record) bool { return other.ID == r.ID }) {
		r.ID = ID(statefile.NewLongID())
	}
	if err := draft.writeRecord(r); err != nil {
		return Record{}, false, err
	}
	if r.Origin.Kind == API {
		if err := s.checkQuota(draft, records); err != nil {
			return Record{}, false, err
		}
	}
	if err := os.Rename(string(draft), string(s.planDir(r.ID))); err != nil {
		return Record{}, false, err
	}
	return r, true, syncDir(s.dir)
}

func (s *Store) findKey(key string) (r Record, found bool, err error) {
	if key == "" {
		return Record{}, false, nil
	}
	records, err := s.List()
	r, found = withKey(records, key)
	return r, found, err
}

func withKey(records []Record, key string) (Record, bool) {
	for _, r := range records {
		if key != "" && r.Origin.Key == key {
			return r, true
		}
	}
	return Record{}, false
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
