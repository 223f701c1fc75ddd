package flow

import (
	"context"
	"fmt"
	"sync"

	"sbx/internal/audit"
	"sbx/internal/backend/remote"
	"sbx/internal/flow/executor"
	"sbx/internal/flow/handoff"
	"sbx/internal/flow/spec"
	"sbx/internal/job"
)

// An activeFlow is a flow that this process runs. The caller holds its lease.
type activeFlow struct {
	*state
	runner   *Runner
	template job.Job
	executor stageExecutor

	reporting sync.Mutex // an agent's activity comes from other goroutines
}

// A stageExecutor does everything that needs a sandbox. See [executor.Executor].
type stageExecutor interface {
	Check(context.Context, spec.Stage) error
	RunAgent(context.Context, executor.AgentRequest) (executor.AgentResult, error)
	RunCommand(ctx context.Context, stage spec.Stage, step handoff.Step, dir string, activity func(string)) (handoff.Entry, audit.RunID, error)
	Snapshot(ctx context.Context, dir string) error
	Deliver(ctx context.Context, dir string) (executor.Delivery, error)
	Close() error
}

// open opens the executor, and checks every stage that is not finished.
func (f *activeFlow) open(ctx context.Context) (err error) {
	if err := remote.CheckDelivered(f.template.Paths, func(r *remote.Record) bool { return r.Parent == string(f.ID) }); err != nil {
		return err
	}
	f.template.StayHere = f.Spec.Over == spec.DataRoom && !f.DataMayLeave
	f.template.Role, f.template.Parent = audit.RoleStage, string(f.ID)
	options := executor.Options{
		Template: f.template, Spec: f.Spec, Dir: f.workDir(),
		Target: f.Target, Branch: f.Branch, DataMayLeave: f.DataMayLeave,
	}
	if f.runner.openExecutor != nil {
		f.executor, err = f.runner.openExecutor(ctx, options)
	} else {
		f.executor, err = executor.Open(ctx, options)
	}
	if err != nil {
		return err
	}
	for i, stage := range f.Spec.Stages {
		if f.Progress[i].Finished {
			continue
		}
		if err := f.executor.Check(ctx, stage); err != nil {
			f.close()
			return fmt.Errorf("stage %s: %w", stage.Name, err)
		}
	}
	return nil
}

func (f *activeFlow) close() {
	if err := f.executor.Close(); err != nil {
		f.template.Warn(err)
	}
}

// checkpoint saves the flow, and reports the change.
func (f *activeFlow) checkpoint() error {
	if err := f.save(); err != nil {
		return fmt.Errorf("cannot save the flow: %w", err)
	}
	f.report("")
	return nil
}

func (f *activeFlow) report(activity string) {
	f.reporting.Lock()
	defer f.reporting.Unlock()
	if f.runner.Changed != nil {
		f.runner.Changed(f.record(), activity)
	}
}
