package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/agent"
	"sbx/internal/audit"
	"sbx/internal/flow/spec"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/job"
	"sbx/internal/plan"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// Check returns what would keep t from working: its program, an agent's
// credentials, or a model that it may not reach. It starts nothing.
func (s *Site) Check(ctx context.Context, t Task) error {
	j, err := s.job(ctx, t)
	if err != nil {
		return err
	}
	j.Notice = func(string) {} // the run will say the same
	return job.Check(ctx, j)
}

// Run runs t in a sandbox with a fresh home, as job.RunAgent does.
func (s *Site) Run(ctx context.Context, t Task, o job.AgentOptions) (job.AgentResult, error) {
	j, err := s.job(ctx, t)
	if err != nil {
		return job.AgentResult{Result: job.Result{Code: job.ExitFailed}, Status: job.Failed}, err
	}
	j.Begun = t.Started
	return job.RunAgent(ctx, j, o)
}

func (t Task) isAgent() bool {
	_, ok := agent.Recognise(t.Command[0])
	return ok
}

// job returns the run of t, with all its limits.
func (s *Site) job(ctx context.Context, t Task) (job.Job, error) {
	switch over := s.options.Over; {
	case len(t.Command) == 0:
		return job.Job{}, errors.New("there is no command to run")
	case !slices.Contains([]spec.Workspace{over, spec.Lab, spec.None}, t.Workspace):
		return job.Job{}, fmt.Errorf("a flow over a %s has no workspace %q", over, t.Workspace)
	case t.Workspace == spec.Lab && t.isAgent():
		return job.Job{}, hint.With(errors.New("an agent cannot work in the lab, which has no way to a model"), "use the lab for commands")
	}
	if err := fstree.Remove(s.home()); err != nil {
		return job.Job{}, err
	}
	j := s.confine(t)
	return j, s.connect(ctx, t, &j)
}

// confine returns a job with the files, variables and secrets that t may have.
// The profile can only lose by it.
func (s *Site) confine(t Task) job.Job {
	j := s.options.Job
	j.Command, j.Withhold.AgentKeys = t.Command, !t.isAgent()
	j.Origin, j.Workspace = s.subject.origin(s.home()), workspace{s, t}

	p := &j.Profile
	p.Name, p.Timeout = cmp.Or(t.Name, p.Name), cmp.Or(t.Timeout, p.Timeout)
	if !t.Writes {
		p.Devices = nil
	}
	if !t.Writes || t.Workspace != spec.Repo {
		p.Write = nil
	}
	if t.Workspace == spec.Lab {
		p.Env, p.EnvFiles, p.ProjectEnv = nil, nil, nil
	}
	if s.options.Over == spec.DataRoom {
		j.Withhold.AllButAgent, p.ProjectEnv = true, nil
	}
	sealed := t.Workspace == spec.Lab || s.options.Over == spec.DataRoom
	p.Secrets = nil
	for _, use := range s.options.Job.Profile.Secrets {
		if isKey := slices.Contains(agent.KeyVariables(), use.Name); isKey && t.isAgent() || !isKey && !sealed {
			p.Secrets = append(p.Secrets, use)
		} else {
			// No placeholder stands in for it now, and --env or --env-file may hold its value.
			j.Withhold.Names = append(j.Withhold.Names, use.Name)
		}
	}
	if t.Workspace != s.options.Over {
		// The profile's paths are relative to the subject, which is not the project here.
		for _, paths := range []*[]string{&p.Read, &p.Hide, &p.EnvFiles} {
			*paths = s.anchored(*paths, j.Origin.Dir)
		}
		j.Origin.Bare, j.Origin.HiddenDirs = true, s.subject.folders()
	}
	return j
}

func (s *Site) anchored(paths []string, dir string) (full []string) {
	for _, path := range paths {
		if path = s.options.Job.Paths.Expand(path); !filepath.IsAbs(path) {
			path = dir + "/" + path
		}
		full = append(full, path)
	}
	return full
}

// A workspace is what a task finds in its working directory.
type workspace struct {
	site *Site
	task Task
}

// Prepare implements workspace.Workspace.
func (w workspace) Prepare(ctx context.Context, p plan.Project) (layout sandbox.Layout, err error) {
	kind := launcher.ReadOnly
	if w.task.Writes && w.task.Workspace != spec.None {
		kind = launcher.Writable
	}
	if o := w.site.options; w.task.Workspace == o.Over {
		layout, err = w.site.subject.layout(ctx, p.Root, kind)
	} else {
		dir := filepath.Join(o.Dir, string(w.task.Workspace))
		layout.Mounts, err = []launcher.Mount{{Kind: kind, Path: p.Root, Source: dir}}, ensure(dir)
	}
	if w.task.Inputs != "" {
		layout.Mounts = append(layout.Mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: InputsPath, Source: w.task.Inputs})
	}
	return layout, err
}

// ensure makes dir, or opens it up again after a task that closed it.
func ensure(dir string) error { return errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)) }

// Collect implements workspace.Workspace. Its maker brings the work back.
func (workspace) Collect(context.Context, audit.RunID) error { return nil }
