// Package executor does the part of a flow that needs a sandbox. It runs each
// stage as a job with no more access than the stage's role needs, on workspaces
// that last from stage to stage and across a resume, and it delivers the work.
//
// Start at job.go, which turns a stage into a job. [Executor.RunAgent] and
// [Executor.RunCommand] run that job, and keep its records.
package executor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sbx/internal/audit"
	"sbx/internal/flow/spec"
	"sbx/internal/fstree"
	"sbx/internal/job"
	"sbx/internal/workspace/checkout"
)

// Options say what a flow works on.
type Options struct {
	Template job.Job // the settings, variables and callbacks of every job; Notice and Warn must be set
	Spec     spec.Flow
	Dir      string // an absolute path, for the workspaces
	Target   string // the repository or data directory
	Branch   string // for the work on a repository

	// DataMayLeave lets the agents of a data room reach a remote API.
	DataMayLeave bool
}

// An Executor holds one flow's workspaces. It runs one job at a time.
type Executor struct {
	options Options
	target  target
	db      *audit.DB

	runJob func(context.Context, job.Job, job.AgentOptions) (job.AgentResult, error) // replaced in tests
}

// Open returns the executor whose workspaces are in o.Dir. The first call fixes
// the commit from which work on a repository starts. The caller must call Close.
func Open(ctx context.Context, o Options) (_ *Executor, err error) {
	if err := checkout.CheckProfile(o.Template.Profile); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, err
	}
	e := &Executor{options: o, runJob: job.RunAgent}
	switch o.Spec.Over {
	case spec.Repo:
		e.target, err = openRepo(ctx, o)
	case spec.DataRoom:
		e.target, err = openData(o)
	default:
		err = fmt.Errorf("a flow cannot be over %q", o.Spec.Over)
	}
	if err != nil {
		return nil, err
	}
	if e.db, err = audit.Open(o.Template.Paths.Log()); err != nil {
		return nil, err
	}
	return e, nil
}

// Close removes the last job's home directory. The workspaces stay.
func (e *Executor) Close() error { return errors.Join(fstree.Remove(e.home()), e.db.Close()) }

func (e *Executor) home() string { return filepath.Join(e.options.Dir, "home") }

// Check returns what would keep a stage from working: its program, an agent's
// credentials, or a model that it may not reach. It runs nothing.
func (e *Executor) Check(ctx context.Context, stage spec.Stage) error {
	command := shellCommand(stage.Command)
	if isAgent(stage) {
		request := headlessRequest(stage, e.options.Spec.Rules, "check")
		if err := request.Check(); err != nil {
			return err
		}
		command = request.Command()
	}
	j, err := e.job(ctx, stage, command, "")
	if err != nil {
		return err
	}
	return job.Check(ctx, withoutNotices(j))
}

// Snapshot copies the work so far into the empty directory dir: DiffFile, and
// what Deliver needs. It changes nothing of the user's.
func (e *Executor) Snapshot(ctx context.Context, dir string) error {
	return e.target.snapshot(ctx, dir)
}

// Deliver gives the user exactly the snapshot in dir. It is safe to repeat,
// also after a kill, and leaves dir as it is.
func (e *Executor) Deliver(ctx context.Context, dir string) (Delivery, error) {
	return e.target.deliver(ctx, dir)
}
