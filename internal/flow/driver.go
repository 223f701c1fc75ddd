package flow

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"sbx/internal/agent"
	"sbx/internal/flow/site"
	"sbx/internal/flow/spec"
	"sbx/internal/flow/turn"
	"sbx/internal/hint"
	"sbx/internal/job"
)

// These end a drive, and are no failures.
var (
	errWaiting  = errors.New("waiting at a gate")
	errRejected = errors.New("rejected at the gate")
)

// A driver moves a flow whose lock it holds.
type driver struct {
	*state
	job  job.Job
	crew crew

	mu    sync.Mutex // an agent's news comes from other goroutines
	watch Watcher
}

// prepare hires the crew, and checks every stage that is yet to finish.
func (d *driver) prepare(ctx context.Context, hire hirer) (err error) {
	if d.crew, err = hire(ctx, d.job, d.state); err != nil {
		return err
	}
	for i, stage := range d.Recipe.Stages {
		if d.Progress[i].Finished {
			continue
		}
		if err := d.crew.check(ctx, stage); err != nil {
			d.crew.dismiss()
			return fmt.Errorf("stage %s: %w", stage.Name, err)
		}
	}
	return nil
}

// drive goes as far as it can, and records why it went no further.
func (d *driver) drive(ctx context.Context) (Record, error) {
	err := d.advance(ctx)
	next := fmt.Sprintf("`sbx flow show %s` has the details, and `sbx flow resume %[1]s` tries again from there", d.ID)
	switch {
	case err == nil:
		d.Stage = ""
		d.become(Done, "")
	case errors.Is(err, errWaiting):
		d.become(Waiting, "")
		err = nil
	case errors.Is(err, errRejected):
		d.become(Rejected, err.Error())
		err = nil
	case ctx.Err() != nil:
		d.become(Interrupted, "it was told to stop")
		err = hint.With(fmt.Errorf("flow %s was interrupted in %s", d.ID, d.place()), fmt.Sprintf("`sbx flow resume %s` goes on", d.ID))
	case errors.Is(err, turn.ErrUsageLimit):
		d.become(Interrupted, err.Error())
		err = hint.With(fmt.Errorf("flow %s stopped in %s: %w", d.ID, d.place(), err), fmt.Sprintf("once the limit is lifted, `sbx flow resume %s` goes on", d.ID))
	case errors.Is(err, turn.ErrUnavailable), errors.Is(err, agent.ErrLoginExpired):
		d.become(Interrupted, err.Error())
		next = fmt.Sprintf("then `sbx flow resume %s` goes on", d.ID)
		if first := hint.Of(err); first != "" {
			next = first + "; " + next
		}
		err = hint.With(fmt.Errorf("flow %s stopped in %s: %w", d.ID, d.place(), err), next)
	default:
		d.become(Failed, err.Error())
		if first := hint.Of(err); first != "" {
			next = first + "; " + next
		}
		err = hint.With(fmt.Errorf("flow %s failed in %s: %w", d.ID, d.place(), err), next)
	}
	if d.State != Waiting {
		d.Gate = nil
	}
	err = errors.Join(err, d.commit())
	if ctx.Err() == nil {
		d.tell(ctx)
	}
	return d.record(), err
}

// advance takes the flow through its stages and gates to the delivery.
func (d *driver) advance(ctx context.Context) error {
	for d.At < len(d.Stages) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := d.enter(); err != nil {
			return err
		}
		next := d.leave
		if !d.progress().Finished {
			next = d.work
		}
		if err := next(ctx); err != nil {
			return err
		}
	}
	return d.deliver(ctx)
}

// enter begins a try of the current stage, unless one only paused at a gate.
func (d *driver) enter() error {
	if !d.progress().Finished && d.row().State != Waiting {
		d.newTry()
		d.Frozen = d.Frozen && !writes(d.stage())
	}
	d.Stage = d.stage().Name
	d.become(Running, "")
	return d.commit()
}

func (d *driver) newTry() {
	row := d.row()
	row.Try++
	row.Dir = filepath.Join(d.Dir, "stages", row.Name, strconv.Itoa(row.Try))
}

// leave passes the gate of a finished stage, if it has one.
func (d *driver) leave(ctx context.Context) error {
	if d.stage().Gate {
		if err := d.stageGate(ctx); err != nil {
			return err
		}
	}
	d.row().State = Done
	d.At++
	return d.commit()
}

func (d *driver) deliver(ctx context.Context) error {
	d.Stage = "delivery"
	d.become(Running, "")
	if err := errors.Join(d.commit(), d.freeze(ctx)); err != nil {
		return err
	}
	// What a person approved may have been changed by a later stage, or on the disk.
	for d.Accepted != "" {
		now, err := digestFolder(d.snapshotDir())
		if err != nil {
			return err
		}
		if now == d.Accepted {
			break
		}
		if err := d.workGate(ctx, "The work has changed since it was approved.\n\n"); err != nil {
			return err
		}
	}
	delivery, err := d.crew.deliver(ctx, d.snapshotDir())
	if errors.Is(err, site.ErrOutdated) {
		d.Frozen = false
		return d.deliver(ctx)
	}
	d.Delivery = delivery
	return err
}

// freeze takes one snapshot for validators, gates and the delivery, so that
// they all are about the same work.
func (d *driver) freeze(ctx context.Context) error {
	if d.Frozen {
		return nil
	}
	if err := os.RemoveAll(d.snapshotDir()); err != nil {
		return err
	}
	if err := os.Mkdir(d.snapshotDir(), 0o700); err != nil {
		return err
	}
	if err := d.crew.snapshot(ctx, d.snapshotDir()); err != nil {
		return err
	}
	d.Frozen = true
	return d.save()
}

func (d *driver) commit() error {
	if err := d.save(); err != nil {
		return fmt.Errorf("cannot save the flow: %w", err)
	}
	d.say("")
	return nil
}

func (d *driver) say(doing string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.watch.Changed != nil {
		d.watch.Changed(d.record(), doing)
	}
}

func (s *state) stage() spec.Stage   { return s.Recipe.Stages[s.At] }
func (s *state) row() *StageRecord   { return &s.Stages[s.At] }
func (s *state) progress() *progress { return &s.Progress[s.At] }

func (s *state) place() string {
	if s.At == len(s.Stages) {
		return "its delivery"
	}
	return "stage " + s.stage().Name
}

func writes(stage spec.Stage) bool { return stage.Writes || stage.Role == spec.Builder }
