package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/plan/apply"
	"sbx/internal/text/printable"
)

// addHints names the ways to save the work of a plan in the hints of its problems.
func addHints(r Record, problems plan.Problems) {
	for i, p := range problems {
		if p.Hint == plan.StaleHint {
			problems[i].Hint = fmt.Sprintf("`sbx plan skip-conflicts %s` makes a plan of the rest", r.ID)
		}
		if r.Origin.Kind == Stage && i == len(problems)-1 {
			problems[i].Hint = strings.TrimPrefix(problems[i].Hint+"; "+exportHint(r), "; ")
		}
	}
}

// SkipConflicts submits a new plan with those operations of id that none of its
// problems concerns, and returns the others too. The new plan needs an approval
// of its own, and the old one stays as it is.
func (s *Store) SkipConflicts(id ID) (_ Record, skipped []plan.Operation, err error) {
	review, err := s.Review(id)
	if err == nil {
		err = review.expectOpen("split")
	}
	if err != nil {
		return Record{}, nil, err
	}
	p := *review.Plan
	switch p.Operations, skipped = p.Split(review.Report); {
	case len(skipped) == 0 && len(review.Report.Problems) > 0:
		return Record{}, nil, review.Report.Problems
	case len(skipped) == 0:
		return Record{}, nil, hint.With(fmt.Errorf("plan %s has no conflict", review.ID), fmt.Sprintf("read it with `sbx plan show %s`", review.ID))
	case len(p.Operations) == 0:
		return Record{}, nil, hint.With(fmt.Errorf("nothing of plan %s is left without its conflicts", review.ID), exportHint(review.Record))
	}

	old := s.planDir(review.ID)
	base, err := old.readBase()
	if err != nil {
		return Record{}, nil, err
	}
	draft, err := s.newTempDir(draftsDir)
	if err != nil {
		return Record{}, nil, err
	}
	defer draft.discard()
	pd := planDir(draft.dir)
	if err := linkBlobs(&p, old.blobs(), pd.blobs()); err != nil {
		return Record{}, nil, err
	}
	lines := slices.Clone(review.LeftOut)
	for _, name := range plan.Names(skipped) {
		lines = append(lines, fmt.Sprintf("%s: skipped because of a conflict; plan %s has it", printable.Word(name), review.ID))
	}
	origin := review.Origin
	origin.Key = ""
	r := Record{Origin: origin, Created: review.Created, LeftOut: shortened(lines), LeftOutDir: review.LeftOutDir}
	r, err = s.add(pd, &p, r, apply.Refresh(old.work(), base).For(&p))
	return r, skipped, err
}

func exportHint(r Record) string {
	if r.Origin.Kind != Stage {
		return plan.StaleHint
	}
	return fmt.Sprintf("`sbx plan export %s DIR` gives you the staged files", r.ID)
}

// linkBlobs gives the directory to the blobs that p needs, which never change.
func linkBlobs(p *plan.Plan, from, to string) error {
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	for _, o := range p.Operations {
		if o.Blob != "" {
			err := os.Link(filepath.Join(from, string(o.Blob)), filepath.Join(to, string(o.Blob)))
			if err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return nil
}
