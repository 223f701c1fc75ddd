package flow

import (
	"context"
	"errors"
	"fmt"
	"os"

	"sbx/internal/agent"
	"sbx/internal/control"
	"sbx/internal/flow/executor"
	"sbx/internal/fstree"
	"sbx/internal/hint"
)

// These stop a flow, but are not failures.
var (
	errWaiting  = errors.New("waiting at a gate")
	errRejected = errors.New("rejected at the gate")
)

// run advances the flow as far as it can go, and records why it stopped.
func (f *activeFlow) run(ctx context.Context) (Record, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	endControl, err := control.Listen(f.runner.Paths, control.Work{Kind: control.Flow, ID: string(f.ID)}, control.Handlers{Stop: cancel})
	if err != nil {
		f.template.Warn(err)
	}
	defer endControl()

	err = f.stop(ctx, f.advance(ctx))
	if f.State != Waiting {
		f.Gate = nil
	}
	err = errors.Join(err, f.checkpoint())
	if ctx.Err() == nil {
		f.notify(ctx)
	}
	return f.record(), err
}

// advance takes the flow through its stages and gates to the delivery.
func (f *activeFlow) advance(ctx context.Context) error {
	for f.Current < len(f.Stages) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := f.enterStage(); err != nil {
			return err
		}
		next := f.runStage
		if f.progress().Finished {
			next = f.leaveStage
		}
		if err := next(ctx); err != nil {
			return err
		}
	}
	return f.deliver(ctx)
}

// enterStage begins a try of the current stage, unless one only paused at a gate.
func (f *activeFlow) enterStage() error {
	if !f.progress().Finished && f.stageRecord().State != Waiting {
		f.newTry()
		f.SnapshotFresh = f.SnapshotFresh && !changesWork(f.stage())
	}
	f.Stage = f.stage().Name
	f.setState(Running, "")
	return f.checkpoint()
}

// leaveStage passes the gate of a finished stage, if it has one.
func (f *activeFlow) leaveStage(ctx context.Context) error {
	if f.stage().Gate {
		if err := f.stageGate(ctx); err != nil {
			return err
		}
	}
	f.stageRecord().State = Done
	f.Current++
	return f.checkpoint()
}

func (f *activeFlow) deliver(ctx context.Context) error {
	f.Stage = "delivery"
	f.setState(Running, "")
	if err := errors.Join(f.checkpoint(), f.ensureSnapshot(ctx)); err != nil {
		return err
	}
	// What a person approved may have been changed by a later stage, or on the disk.
	for f.ApprovedSnapshot != "" {
		digest, err := fstree.Digest(f.snapshotDir())
		if err != nil {
			return err
		}
		if digest == f.ApprovedSnapshot {
			break
		}
		if err := f.workGate(ctx, "The work has changed since it was approved.\n\n"); err != nil {
			return err
		}
	}
	delivery, err := f.executor.Deliver(ctx, f.snapshotDir())
	if errors.Is(err, executor.ErrOutdated) {
		f.SnapshotFresh = false
		return f.deliver(ctx)
	}
	f.Delivery = delivery
	return err
}

// ensureSnapshot takes a snapshot of the work, unless the last one is fresh.
// Validators, gates and the delivery share it, so they all see the same work.
func (f *activeFlow) ensureSnapshot(ctx context.Context) error {
	if f.SnapshotFresh {
		return nil
	}
	if err := fstree.Remove(f.snapshotDir()); err != nil {
		return err
	}
	if err := os.Mkdir(f.snapshotDir(), 0o700); err != nil {
		return err
	}
	if err := f.executor.Snapshot(ctx, f.snapshotDir()); err != nil {
		return err
	}
	f.SnapshotFresh = true
	return f.save()
}

// stop sets the state that follows from the result of advance, and returns the
// error for the user, if any.
func (s *state) stop(ctx context.Context, err error) error {
	resume := fmt.Sprintf("`sbx flow resume %s`", s.ID)
	switch {
	case err == nil:
		s.Stage = ""
		s.setState(Done, "")
		return nil
	case errors.Is(err, errWaiting):
		s.setState(Waiting, "")
		return nil
	case errors.Is(err, errRejected):
		s.setState(Rejected, err.Error())
		return nil
	case ctx.Err() != nil:
		s.setState(Interrupted, "it was told to stop")
		return hint.With(fmt.Errorf("flow %s was interrupted in %s", s.ID, s.position()), resume+" goes on")
	case errors.Is(err, executor.ErrUsageLimit):
		s.setState(Interrupted, err.Error())
		return hint.With(fmt.Errorf("flow %s stopped in %s: %w", s.ID, s.position(), err), "once the limit is lifted, "+resume+" goes on")
	case errors.Is(err, executor.ErrUnavailable), errors.Is(err, agent.ErrLoginExpired):
		s.setState(Interrupted, err.Error())
		return appendHint(fmt.Errorf("flow %s stopped in %s: %w", s.ID, s.position(), err), "then "+resume+" goes on")
	default:
		s.setState(Failed, err.Error())
		return appendHint(fmt.Errorf("flow %s failed in %s: %w", s.ID, s.position(), err),
			fmt.Sprintf("`sbx flow show %s` has the details, and %s tries again from there", s.ID, resume))
	}
}

// appendHint puts text after the hint that err already has, if any.
func appendHint(err error, text string) error {
	if first := hint.Of(err); first != "" {
		text = first + "; " + text
	}
	return hint.With(err, text)
}
