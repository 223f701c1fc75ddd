package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/agent"
	"sbx/internal/config"
	"sbx/internal/flow/executor"
	"sbx/internal/flow/spec"
	"sbx/internal/hint"
	"sbx/internal/job"
	"sbx/internal/taint"
)

// A Runner starts and resumes flows. Ask, Changed and Resolved are optional.
type Runner struct {
	Paths config.Paths

	// Template has the variables and callbacks of every stage's job. Its Notice
	// and Warn must be set.
	Template job.Job

	// Ask puts a gate to a person. Without it, a gate sends a notification and
	// the flow waits.
	Ask func(Record) (Answer, error)

	// Changed is called when the flow is saved, and with a line of activity
	// while a stage runs. Calls do not overlap.
	Changed func(r Record, activity string)

	// Resolved is given the flow's profile before anything runs.
	Resolved func(config.Profile)

	openExecutor func(context.Context, executor.Options) (stageExecutor, error) // replaced in tests
}

// Options describe a new flow. They are stored with it.
type Options struct {
	Flow   string // a name or a file
	Goal   string
	Flags  config.Flags // --dir names the repository or data; the default is the working directory
	Branch string
	Model  string // for the stages that name none

	DataMayLeave bool // a remote model may read the data room
}

// An Answer is what a person says at a gate.
type Answer int

// The answers.
const (
	AnswerLater Answer = iota
	AnswerApprove
	AnswerReject
)

// Start runs a new flow until it ends or waits at a gate. One that fails or is
// interrupted comes with an error as well. Every stage is checked first: if a
// check fails, nothing has run, nothing is kept, and the record is empty.
func (r *Runner) Start(ctx context.Context, o Options) (Record, error) {
	settings, err := config.Resolve(r.Paths, config.Selection{Flags: o.Flags})
	if err != nil {
		return Record{}, err
	}
	target, err := filepath.Abs(r.Paths.Expand(cmp.Or(settings.Profile.Dir, ".")))
	if err != nil {
		return Record{}, err
	}
	settings.Profile.Dir = "" // each stage has a workspace of its own
	template := r.template(settings)

	s, err := newState(r.Paths, o, target)
	if err != nil {
		return Record{}, err
	}
	s.Variables = slices.DeleteFunc(s.neededVariables(settings.Profile), func(name string) bool { return !r.isSet(name) })
	lease, err := storeAt(r.Paths).create(s)
	if err != nil {
		return Record{}, err
	}
	defer lease.Unlock()

	f := &activeFlow{state: s, runner: r, template: template}
	if err := f.open(ctx); err != nil {
		return Record{}, errors.Join(err, remove(s.Dir))
	}
	defer f.close()
	return f.run(ctx)
}

// Resume continues a flow from where it stopped, and returns as Start does. It
// does nothing to one that has ended, or that waits with nobody to ask.
//
// The flow's flags are resolved again, so its profile and rules are today's.
func (r *Runner) Resume(ctx context.Context, id ID) (Record, error) {
	return r.take(id, func(f *activeFlow) (Record, error) {
		switch {
		case f.State == Done, f.State == Rejected:
			return f.record(), nil
		case f.State == Waiting && f.Gate != nil && !f.Gate.Approved && r.Ask == nil:
			f.notify(ctx) // in case the first notification was lost
			return f.record(), nil
		}
		if err := f.open(ctx); err != nil {
			return f.record(), fmt.Errorf("cannot resume flow %s: %w", f.ID, err)
		}
		defer f.close()
		return f.run(ctx)
	})
}

// Check returns what would keep Resume from starting the stages that are left, such
// as a missing key.
func (r *Runner) Check(ctx context.Context, id ID) error {
	_, err := r.take(id, func(f *activeFlow) (Record, error) {
		if f.State == Done || f.State == Rejected {
			return Record{}, nil
		}
		if err := f.open(ctx); err != nil {
			return Record{}, err
		}
		f.close()
		for _, name := range f.Variables {
			if slices.Contains(f.neededVariables(f.template.Profile), name) && !r.isSet(name) {
				return Record{}, fmt.Errorf("%s was set when the flow began, and is not set here", name)
			}
		}
		return Record{}, nil
	})
	return err
}

// neededVariables names those that the unfinished stages take from sbx's environment.
// Without one of its own, an agent would go on with whatever login is stored.
func (s *state) neededVariables(p config.Profile) []string {
	names := slices.DeleteFunc(slices.Clone(p.Env), func(v string) bool { return strings.Contains(v, "=") })
	for i, stage := range s.Spec.Stages {
		if stage.Role != spec.Command && !s.Progress[i].Finished {
			return append(names, agent.ClaudeAccountVariables()...)
		}
	}
	return names
}

func (r *Runner) isSet(name string) bool {
	return slices.ContainsFunc(r.Template.Environ, func(v string) bool { return strings.HasPrefix(v, name+"=") && v != name+"=" })
}

// take calls use with a stored flow, while it holds the lease.
func (r *Runner) take(id ID, use func(*activeFlow) (Record, error)) (Record, error) {
	stored, err := Get(r.Paths, id)
	if err != nil {
		return Record{}, err
	}
	settings, err := config.Resolve(r.Paths, config.Selection{Flags: stored.Flags, Project: stored.Target})
	if err != nil {
		return Record{}, fmt.Errorf("flow %s: %w", stored.ID, err)
	}
	template := r.template(settings)

	s, lease, err := storeAt(r.Paths).acquire(stored.ID)
	if errors.Is(err, ErrRunning) {
		return stored, err
	} else if err != nil {
		return Record{}, err
	}
	defer lease.Unlock()

	return use(&activeFlow{state: s, runner: r, template: template})
}

// template announces the settings, and returns the job from which each stage's is derived.
func (r *Runner) template(settings config.Settings) job.Job {
	if r.Resolved != nil {
		r.Resolved(settings.Profile)
	}
	j := r.Template
	j.Settings = settings
	return j
}

// newState loads the flow's file, and returns a state that has no ID yet.
func newState(paths config.Paths, o Options, target string) (*state, error) {
	if strings.TrimSpace(o.Goal) == "" {
		return nil, hint.With(errors.New("the goal is empty"), "say in a sentence or two what the flow is to achieve")
	}
	f, err := spec.Load(paths, o.Flow)
	if err != nil {
		return nil, err
	}
	for _, file := range f.Files {
		if taint.Open(paths).Tainted(file) {
			return nil, hint.With(fmt.Errorf("a sandbox could have written %s, which says what sandboxes may do", file),
				"read it, copy it to "+filepath.Join(paths.Config, "flows")+", and use that copy")
		}
	}
	s := &state{
		Version: formatVersion,
		Record:  Record{Flow: f.Name, Goal: o.Goal, Target: target, Flags: o.Flags, State: Running, Created: time.Now()},
		Spec:    *f, Branch: o.Branch, DataMayLeave: o.DataMayLeave,
		Progress: make([]progress, len(f.Stages)),
	}
	for i, stage := range f.Stages {
		if stage.Model == "" && stage.Role != spec.Command {
			s.Spec.Stages[i].Model = o.Model
		}
		s.Stages = append(s.Stages, StageRecord{Name: stage.Name, Role: stage.Role, State: Pending})
	}
	return s, nil
}
