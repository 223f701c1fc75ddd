package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/fstree"
	"sbx/internal/plan"
)

// Changes is what a command did in a stage.
type Changes struct {
	Plan    *plan.Plan // with no operations if nothing changed
	Base    plan.Base  // the paths concerned, as they were at staging
	Project plan.Project
	LeftOut []LeftOut

	// LeftOutDir, a directory in the stage's, has the files and links of LeftOut at
	// their paths. It is "" if there are none.
	LeftOutDir string
}

// A LeftOut is a change that no plan may make. Path is relative to the root.
type LeftOut struct{ Path, Why string }

// A diff compares the real tree as it was with the stage as it is.
type diff struct {
	*content
	before, after *node
	protected     map[string]bool
	policy        plan.Policy
	leftOut       []LeftOut
	unplanned     []*node // the files and links of leftOut
}

func (d *diff) leaveOut(path, why string) { d.leftOut = append(d.leftOut, LeftOut{path, why}) }

// Changes returns what the command did, and puts the data that it wrote in the
// directory blobs. The command must have ended. The stage stays as it is.
func (s *Stage) Changes(ctx context.Context, blobs string) (Changes, error) {
	if s.record.Began == 0 {
		return Changes{}, errors.New("the stage was never prepared")
	}
	changes, nested, err := s.changes(ctx, blobs, s.record.Project)
	if len(nested) > 0 && err == nil {
		// Only a plan tells which repositories it enters, so it is made a second time.
		project := s.record.Project
		project.Protected = slices.Concat(project.Protected, nested)
		if err = os.RemoveAll(blobs); err == nil {
			changes, _, err = s.changes(ctx, blobs, project)
		}
	}
	if err != nil {
		return Changes{}, fmt.Errorf("read the changes in %s: %w", s.tree(), err)
	}
	return changes, nil
}

// changes also returns what nested repositories protect, if the plan runs into that.
func (s *Stage) changes(ctx context.Context, blobs string, project plan.Project) (_ Changes, nested []string, err error) {
	d := &diff{protected: setOf(project.Protected)}
	scanner := fstree.Scanner{Hidden: project.Hidden, Owned: true}
	defer func() { err = errors.Join(err, scanner.RestoreModes()) }()
	staged, err := scanner.Scan(ctx, s.tree())
	if err != nil {
		return Changes{}, nil, withScanHint(err)
	}
	if s.record.Kind == Overlay {
		err = s.readOverlay(ctx, d, staged)
	} else {
		d.before, d.after, err = s.readCopy(staged)
	}
	if err != nil {
		return Changes{}, nil, err
	}
	if d.content, err = openContent(ctx, project.Root, s.tree(), blobs); err != nil {
		return Changes{}, nil, err
	}
	defer d.close()

	d.policy = plan.Policy{Hidden: project.Hidden, Protected: project.Protected, Blobs: blobs, IsProgram: s.IsProgram}
	d.embedSubmodules(s.record.Kind)
	setSafePaths(d.after)
	d.pinDirs()
	d.match()
	d.restrict(d.after)
	d.filterNew()
	p := &plan.Plan{Root: project.Root}
	if p.Operations, d.policy.Base = d.order(); d.err != nil {
		return Changes{}, nil, d.err
	}
	report := plan.Check(d.host, p, d.policy)
	nested = s.nestedInTheWay(d, p, report)
	d.withoutRefused(p, report.Problems)
	slices.SortStableFunc(d.leftOut, func(a, b LeftOut) int { return cmp.Compare(a.Path, b.Path) })
	changes := Changes{Plan: p, Base: d.policy.Base, Project: project, LeftOut: d.leftOut}
	dir := filepath.Join(s.dir, leftName)
	if len(d.unplanned) > 0 {
		changes.LeftOutDir = dir
	}
	return changes, nested, errors.Join(d.saveUnplanned(dir), d.err)
}

// nestedInTheWay returns what the repositories that p enters protect, if that
// would give p more problems than the report has.
func (s *Stage) nestedInTheWay(d *diff, p *plan.Plan, report plan.Report) []string {
	if s.Protected == nil || len(report.Repositories) == 0 {
		return nil
	}
	nested, err := s.Protected(report.Repositories)
	policy := d.policy
	policy.Protected = slices.Concat(policy.Protected, nested)
	if err != nil || slices.Equal(plan.Check(d.host, p, policy).Problems, report.Problems) {
		return nil // the plan is kept with such an error as its problem
	}
	return nested
}

// readOverlay gives d its two trees. Only the upper layer tells which parts of the
// project matter, so they are read after the run, and change times must tell what
// the host did meanwhile.
func (s *Stage) readOverlay(ctx context.Context, d *diff, upper *fstree.Entry) error {
	scanner := fstree.Scanner{Hidden: s.record.Project.Hidden}
	lower, err := scanner.ScanLower(ctx, s.record.Project.Root, upper)
	if err != nil {
		return withScanHint(err)
	}
	d.before, d.after = nodeOf(lower, nil), nodeOf(upper, nil)
	d.before.Mode = s.record.Tree.Mode
	for a := range d.after.below() {
		if a.whiteout {
			delete(a.parent.Children, a.name)
		}
	}
	d.markHostChanges(d.before, d.after, s.record.Began)
	for name, sum := range s.record.Indexes {
		if b := d.before.find(name); b.isFile() {
			b.Content = sum
		}
	}
	return nil
}

func (d *diff) markHostChanges(before, after *node, began int64) {
	for name, b := range before.Children {
		a := after.child(name)
		switch {
		case b.Changed < began:
		case !b.merged:
			b.stale = true
		case a.Mode != b.Mode:
			d.leaveOut(b.path, "its mode differs, but the host changed the folder too")
			a.Mode = b.Mode
		}
		d.markHostChanges(b, a, began)
	}
}
