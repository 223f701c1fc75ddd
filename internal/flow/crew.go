package flow

import (
	"context"
	"errors"

	"sbx/internal/audit"
	"sbx/internal/flow/handoff"
	"sbx/internal/flow/site"
	"sbx/internal/flow/spec"
	"sbx/internal/flow/turn"
	"sbx/internal/job"
)

// A crew does all that takes a sandbox. The rest of the package only decides.
type crew struct {
	check    func(context.Context, spec.Stage) error
	agent    func(context.Context, turn.Request) (turn.Result, error)
	command  func(ctx context.Context, stage spec.Stage, step handoff.Step, dir string) (handoff.Entry, audit.RunID, error)
	snapshot func(ctx context.Context, dir string) error
	deliver  func(ctx context.Context, dir string) (site.Delivery, error)
	dismiss  func()
}

type hirer func(context.Context, job.Job, *state) (crew, error)

func hire(ctx context.Context, j job.Job, s *state) (crew, error) {
	db, err := audit.Open(j.Paths.Log())
	if err != nil {
		return crew{}, err
	}
	place, err := site.Open(ctx, site.Options{
		Job: j, Dir: s.siteDir(), Over: s.Recipe.Over, Target: s.Target, Branch: s.Branch, DataMayLeave: s.DataMayLeave,
	})
	if err != nil {
		return crew{}, errors.Join(err, db.Close())
	}
	return crew{
		check: func(ctx context.Context, stage spec.Stage) error {
			return turn.Check(ctx, place, stage, s.Recipe.Rules)
		},
		agent: func(ctx context.Context, r turn.Request) (turn.Result, error) {
			return turn.Agent(ctx, place, db, r)
		},
		command: func(ctx context.Context, stage spec.Stage, step handoff.Step, dir string) (handoff.Entry, audit.RunID, error) {
			return turn.Command(ctx, place, db, stage, spec.Workspace(step.Sandbox), step.ID, step.Command, dir)
		},
		snapshot: place.Snapshot,
		deliver:  place.Deliver,
		dismiss:  func() { warn(j, errors.Join(place.Close(), db.Close())) },
	}, nil
}

func warn(j job.Job, err error) {
	if err != nil && j.Warn != nil {
		j.Warn(err)
	}
}
