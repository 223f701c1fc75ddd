package flow

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sbx/internal/flow/site"
	"sbx/internal/flow/spec"
	"sbx/internal/hint"
	"sbx/internal/job"
)

// Start checks the order, and runs the flow until it ends or waits. One that
// fails or is interrupted comes with an error as well. If a check fails, nothing
// has run, nothing is kept, and the record is empty.
func Start(ctx context.Context, o Order, w Watcher) (Record, error) {
	return start(ctx, o, w, hire)
}

func start(ctx context.Context, o Order, w Watcher, hire hirer) (Record, error) {
	s, err := newState(o)
	if err != nil {
		return Record{}, err
	}
	if err := os.MkdirAll(root(o.Job.Paths), 0o700); err != nil {
		return Record{}, err
	}
	if err := os.Mkdir(s.Dir, 0o700); err != nil {
		return Record{}, err
	}
	release, err := lock(s.Dir)
	if err != nil {
		return Record{}, err
	}
	defer release()

	d := &driver{state: s, job: o.Job, watch: w}
	if err := d.prepare(ctx, hire); err != nil {
		return Record{}, errors.Join(err, remove(s.Dir))
	}
	defer d.crew.dismiss()
	return d.drive(ctx)
}

// Resume carries a flow on from where it stopped, and returns as Start does. It
// does nothing to one that has ended, or that waits with nobody to ask.
func Resume(ctx context.Context, j job.Job, id ID, w Watcher) (Record, error) {
	return resume(ctx, j, id, w, hire)
}

func resume(ctx context.Context, j job.Job, id ID, w Watcher, hire hirer) (Record, error) {
	s, release, err := take(j.Paths, id)
	if errors.Is(err, ErrRunning) {
		r, _ := Get(j.Paths, id)
		return r, err
	} else if err != nil {
		return Record{}, err
	}
	defer release()

	d := &driver{state: s, job: j, watch: w}
	switch {
	case s.State == Done, s.State == Rejected:
		return s.record(), nil
	case s.State == Waiting && s.Gate != nil && !s.Gate.Approved && w.Ask == nil:
		d.tell(ctx) // in case that the first message was lost
		return s.record(), nil
	}
	if err := d.prepare(ctx, hire); err != nil {
		return s.record(), fmt.Errorf("cannot resume flow %s: %w", s.ID, err)
	}
	defer d.crew.dismiss()
	return d.drive(ctx)
}

func newState(o Order) (*state, error) {
	if strings.TrimSpace(o.Goal) == "" {
		return nil, hint.With(errors.New("the goal is empty"), "say in a sentence or two what the flow is to achieve")
	}
	paths := o.Job.Paths
	f, _, err := spec.Load(paths, o.Flow)
	if err != nil {
		return nil, err
	}
	for _, file := range f.Files {
		if site.Tainted(paths, file) {
			return nil, hint.With(fmt.Errorf("a sandbox could have written %s, which says what sandboxes may do", file),
				"read it, copy it to "+filepath.Join(paths.Config, "flows")+", and use that copy")
		}
	}
	target, err := filepath.Abs(paths.Expand(o.Target))
	if err != nil {
		return nil, err
	}
	id := strings.ToLower(rand.Text()[:6])
	s := &state{
		Version: formatVersion,
		Record: Record{
			ID: ID(id), Flow: f.Name, Goal: o.Goal, Target: target, Flags: o.Flags,
			State: Running, Created: time.Now(), Dir: filepath.Join(root(paths), id),
		},
		Recipe: *f, Branch: o.Branch, DataMayLeave: o.DataMayLeave,
		Progress: make([]progress, len(f.Stages)),
	}
	for i, stage := range f.Stages {
		if stage.Model == "" && stage.Role != spec.Command {
			s.Recipe.Stages[i].Model = o.Model
		}
		s.Stages = append(s.Stages, StageRecord{Name: stage.Name, Role: stage.Role, State: Pending})
	}
	return s, nil
}
