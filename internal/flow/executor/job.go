package executor

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"sbx/internal/flow/spec"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/job"
	"sbx/internal/plan"
	"sbx/internal/sandbox"
	"sbx/internal/workspace"
	"sbx/launcher"
)

// InputsPath is where an agent finds its [AgentRequest.InputsDir].
const InputsPath = launcher.ReservedDir + "/inputs"

// job returns the job that runs command in a stage, with a fresh home directory.
// What the job may use is decided by confine and connect, which are pure.
func (e *Executor) job(ctx context.Context, stage spec.Stage, command []string, inputsDir string) (job.Job, error) {
	switch over := e.options.Spec.Over; {
	case !slices.Contains([]spec.Workspace{over, spec.Lab, spec.None}, stage.Workspace):
		return job.Job{}, fmt.Errorf("a flow over a %s has no workspace %q", over, stage.Workspace)
	case stage.Workspace == spec.Lab && isAgent(stage):
		return job.Job{}, hint.With(errors.New("an agent cannot work in the lab, which has no way to a model"), "use the lab for commands")
	}
	if err := fstree.Remove(e.home()); err != nil {
		return job.Job{}, err
	}
	needs, err := e.findNetworkNeeds(ctx, stage, command)
	if err != nil {
		return job.Job{}, err
	}
	j := connect(e.confinedJob(stage, command), stage, needs)
	if inputsDir != "" {
		j.Workspace = withInputs{j.Workspace, inputsDir}
	}
	return j, nil
}

// confinedJob returns a stage's job, but with the profile's whole network.
func (e *Executor) confinedJob(stage spec.Stage, command []string) job.Job {
	j := e.options.Template
	j.Command, j.Origin = command, e.target.origin(e.home())
	if stage.Workspace == e.options.Spec.Over {
		j.Workspace = e.target.workspace(stage.Writes)
	} else {
		j.Workspace = workspace.Scratch{
			Dir:      filepath.Join(e.options.Dir, string(stage.Workspace)),
			Writable: stage.Writes && stage.Workspace == spec.Lab,
		}
		j.Origin.Bare, j.Origin.HiddenDirs = true, e.target.dirs()
	}
	return confine(j, stage, e.options.Spec.Over)
}

// isAgent reports whether the stage runs an agent, which then gets its key.
func isAgent(stage spec.Stage) bool { return stage.Role != spec.Command }

// withoutNotices is for a job that is only inspected, since the real one will
// give the same notices.
func withoutNotices(j job.Job) job.Job {
	j.Notice = func(string) {}
	return j
}

// withInputs adds a directory of the host to a workspace, read-only at InputsPath.
type withInputs struct {
	workspace.Workspace
	dir string
}

// Prepare implements workspace.Workspace.
func (w withInputs) Prepare(ctx context.Context, p plan.Project) (sandbox.Layout, error) {
	layout, err := w.Workspace.Prepare(ctx, p)
	layout.Mounts = append(layout.Mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: InputsPath, Source: w.dir})
	return layout, err
}
