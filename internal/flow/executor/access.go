package executor

import (
	"cmp"
	"path/filepath"
	"slices"

	"sbx/allowlists"
	"sbx/internal/agent"
	"sbx/internal/config"
	"sbx/internal/flow/spec"
	"sbx/internal/job"
)

// confine returns j with only the paths, devices, variables and secrets that a
// stage may have in a flow over the workspace over. It adds none to the profile's.
func confine(j job.Job, stage spec.Stage, over spec.Workspace) job.Job {
	p := &j.Profile
	p.Name, p.Timeout = cmp.Or(stage.Name, p.Name), cmp.Or(stage.Timeout, p.Timeout)

	if p.Agent = ""; !isAgent(stage) {
		p.Retry = 0
	}
	if !stage.Writes {
		p.Devices = nil
	}
	if !stage.Writes || stage.Workspace != spec.Repo {
		p.Write = nil
	}
	if stage.Workspace != over {
		// The profile's paths are relative to the target, which this stage does not see.
		p.Read = absolute(p.Read, j.Origin.Dir, j.Paths)
		p.Hide = absolute(p.Hide, j.Origin.Dir, j.Paths)
		p.EnvFiles = absolute(p.EnvFiles, j.Origin.Dir, j.Paths)
	}

	if stage.Workspace == spec.Lab {
		p.Env, p.EnvFiles, p.ProjectEnv = nil, nil, nil
	}
	if over == spec.DataRoom {
		j.Withhold.AllButAgent, p.ProjectEnv = true, nil
	}

	j.Withhold.AgentKeys = !isAgent(stage)
	secrets := p.Secrets
	p.Secrets = nil
	for _, secret := range secrets {
		if mayUseSecret(stage, over, secret.Name) {
			p.Secrets = append(p.Secrets, secret)
		} else {
			// It gets no placeholder, and --env or --env-file may hold its real value.
			j.Withhold.Names = append(j.Withhold.Names, secret.Name)
		}
	}
	return j
}

func mayUseSecret(stage spec.Stage, over spec.Workspace, name string) bool {
	if slices.Contains(agent.KeyVariables(), name) {
		return isAgent(stage)
	}
	return !isIsolated(stage, over)
}

// isIsolated reports whether a stage may reach nothing but its agent's model.
func isIsolated(stage spec.Stage, over spec.Workspace) bool {
	return stage.Workspace == spec.Lab || over == spec.DataRoom
}

func absolute(names []string, dir string, paths config.Paths) (full []string) {
	for _, name := range names {
		if name = paths.Expand(name); !filepath.IsAbs(name) {
			name = dir + "/" + name // Join would drop a ".." after a symlink
		}
		full = append(full, name)
	}
	return full
}

// connect returns j with the network that a stage may have. A command or a writer
// in the repository gets the profile's as well. Any other gets only what it needs.
func connect(j job.Job, stage spec.Stage, needs networkNeeds) job.Job {
	given, p := j.Profile, &j.Profile
	if stage.Workspace == spec.Repo && (stage.Writes || !isAgent(stage)) {
		p.Lists = slices.Concat(given.Source(j.Paths).Lists, needs.lists)
		p.Rules = slices.Concat(given.Rules, needs.rules)
		return j
	}

	j.NoPreset, p.Mode = true, config.Off
	if given.Mode != config.Off && len(needs.rules)+len(needs.lists) > 0 {
		p.Mode = config.Enforce
	}
	p.Lists = append([]string{}, needs.lists...) // nil would mean the default list
	denials := slices.DeleteFunc(slices.Clone(needs.userRules), func(r allowlists.Rule) bool { return !r.Deny })
	p.Rules = slices.Concat(needs.rules, denials)
	p.HostPorts = nil
	if slices.Contains(given.HostPorts, needs.modelPort) {
		p.HostPorts = []uint16{needs.modelPort}
	}
	return j
}
