package job

import (
	"context"
	"errors"
	"slices"

	"sbx/internal/audit"
	"sbx/internal/sandbox"
	"sbx/internal/snapshot"
	"sbx/internal/workspace/inplace"
)

func (r *run) host() inplace.Host {
	return inplace.Host{Paths: r.Paths, Config: r.Config, Notice: r.Notice}
}

func (r *run) recoverInPlace(ctx context.Context, project string) error {
	return inplace.Recover(ctx, r.host(), snapshot.Open(r.Paths, project), func(killed snapshot.Record, outcome inplace.Outcome) {
		// The log may have been replaced since, and the outcome is reported all the same.
		_ = r.recordChanges(audit.RunID(killed.Run), slices.Concat(outcome.Held, outcome.SetAside))
		_ = r.log.RecordChanges(audit.RunID(killed.Run), outcome.Changes())
		r.Recovered(killed, outcome)
	})
}

func (r *run) saveProject(ctx context.Context, setup *sandbox.Setup) (view sandbox.InPlace, err error) {
	ctx, progress, done := r.WhileSaving(ctx)
	defer done()
	view, err = r.inPlace.Begin(ctx, setup.Area(), r.Profile, r.guard, progress)
	if ctx.Err() != nil {
		err = errors.New("interrupted while saving the project; the command did not run")
	}
	return view, err
}

func (r *run) finishInPlace(ctx context.Context) error {
	if r.inPlace == nil {
		return nil
	}
	ctx, progress, done := r.WhileSaving(context.WithoutCancel(ctx))
	outcome, err := r.inPlace.Finish(ctx, progress)
	done()
	r.result.InPlace, r.result.Saved = outcome, r.inPlace.Added()
	r.result.Changes = append(r.result.Changes, outcome.SetAside...)
	if changes := slices.Concat(outcome.Held, outcome.SetAside); len(changes) > 0 {
		r.warnIf(r.recordChanges(r.result.ID, changes))
	}
	if errors.Is(err, inplace.ErrNotRecorded) { // the command's exit code matters more
		r.Warn(err)
		return nil
	}
	return err
}
