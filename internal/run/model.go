package run

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"sbx/internal/agent"
	"sbx/internal/config"
	"sbx/launcher"
)

// FindModels returns the names of the models that the job's agent may ask for.
// It records no run.
func FindModels(ctx context.Context, job Job) (_ []string, err error) {
	job.Profile.Mode = config.Off
	r := runner{Job: job}
	defer func() { err = errors.Join(err, r.release()) }()
	if err := r.arrange(ctx); err != nil || r.agent == nil {
		return nil, err
	}
	env := maps.Clone(r.env.base)
	maps.Copy(env, r.env.given)
	return r.agent.Models(agent.Host{
		Home: r.view.home, Project: r.view.project, Args: r.Command[1:], Environ: env, ReadFile: r.view.readSetting, ListDir: listDir,
	}), nil
}

// readSetting reads an agent's file as it will be inside.
func (v *view) readSetting(path string) ([]byte, error) {
	for _, m := range v.mounts {
		if m.Kind == launcher.Content && m.Path == path {
			return m.Data, nil
		}
	}
	if within(path, v.home) && !within(path, v.project) {
		return nil, os.ErrNotExist
	}
	return v.readUnlessHidden(path)
}

// keepAgentEnv drops the given variables that the agent's setup has not taken
// over, and covers the files that they came from.
func (r *runner) keepAgentEnv() {
	var dropped []string
	for name, value := range r.env.given {
		if r.env.base[name] == value {
			continue
		}
		delete(r.env.given, name)
		dropped = append(dropped, name)
		for file, variables := range r.env.files {
			if variables[name] != "" {
				r.view.hide(trail{path: file})
			}
		}
	}
	if slices.Sort(dropped); len(dropped) > 0 && r.agent != nil {
		r.Notice("only the model's own variables are passed here, and not " + strings.Join(dropped, ", "))
	}
}
