package workspace

import (
	"context"
	"errors"

	"sbx/internal/audit"
	"sbx/internal/plan"
	"sbx/internal/plan/stage"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
)

// A Stage is a copy of the project or an overlay on it. Collecting submits its
// changes as a plan.
type Stage struct {
	Store       *store.Store
	Kind        stage.Kind
	Description string                // of the plan
	Progress    func(done, total int) // optional

	// Collect sets these.
	Submitted bool
	Plan      store.Record // if none was submitted, only its LeftOutDir is set
	LeftOut   []stage.LeftOut
	Unchanged bool // the command changed nothing that a plan can hold

	stage *stage.Stage
}

// Prepare implements Workspace.
func (s *Stage) Prepare(ctx context.Context, p plan.Project) (_ sandbox.Layout, err error) {
	if s.stage, err = s.Store.NewStage(s.Kind, s.Progress); err != nil {
		return sandbox.Layout{}, err
	}
	dirs, err := s.stage.Prepare(ctx, p)
	return sandbox.Layout{Copy: dirs.Copy, Upper: dirs.Upper, Work: dirs.Work}, err
}

// Collect implements Workspace.
func (s *Stage) Collect(ctx context.Context, run audit.RunID) (err error) {
	switch {
	case s.stage == nil:
		return nil
	case run == "":
		return s.stage.Remove()
	}
	s.Plan, s.LeftOut, err = s.Store.SubmitStage(ctx, s.stage, s.Description, run)
	s.Submitted, s.Unchanged = err == nil, errors.Is(err, store.ErrNoChanges)
	if s.Unchanged {
		return nil
	}
	return err
}

// Plans implements Planner.
func (s *Stage) Plans() []string {
	if !s.Submitted {
		return nil
	}
	return []string{string(s.Plan.ID)}
}
