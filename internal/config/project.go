package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/tomlfile"
)

// projectOptions are the options that a project may set. The others name things
// on the host, or would lift a protection.
var projectOptions = []string{
	"allow", "deny", "mode", "ask-timeout", "read", "hide", "env", "name", "timeout", "fail-on-deny", "memory", "pids", "cpus", "setup",
}

// parseProject reads a project's settings: profiles, with fewer options.
func parseProject(text string) (*Config, error) {
	c := &Config{file: projectConfigFile, profiles: map[string]Profile{}, keys: map[string][]tomlfile.Item{}}
	doc := document{name: projectConfigFile, project: true}
	top, err := doc.parse(text)
	for _, e := range top {
		if e.Key != "profile" {
			return nil, doc.errorAt(e, hint.With(fmt.Errorf("a project cannot set %q", e.Key),
				"its settings go below [profile.default] or [profile.NAME]; the rest belongs in your own config.toml"))
		}
		err = c.readProfiles(&doc, e)
	}
	return c, err
}

func checkForProject(o Option, value string) error {
	var err error
	switch {
	case !slices.Contains(projectOptions, o.Name):
		return hint.With(errors.New("a project cannot set this"), "it can set: "+strings.Join(projectOptions, ", "))
	case o.Path && (!filepath.IsLocal(value) || Paths{Home: "/"}.Expand(value) != value):
		err = fmt.Errorf("a project cannot name %q, which is outside it", value)
	case o.Name == "env" && !strings.Contains(value, "="):
		err = fmt.Errorf("a project cannot ask for your variable %q", value)
	case o.Name == "mode" && Mode(value) == Learn:
		err = errors.New("a project cannot choose the mode learn, which approves every host")
	}
	return hint.With(err, "put that in your own config.toml, or give it as a flag")
}

// addProject adds to p the project's profile of the same name, and its default
// one. What the user has set stays as it is.
func (p *Profile) addProject(project *Config) {
	for _, name := range slices.Compact([]string{p.ID, Default}) {
		q, ok := project.profiles[name]
		if !ok {
			continue
		}
		if name == p.ID {
			p.Undefined = nil
		}
		p.Rules, p.Notices = slices.Concat(p.Rules, q.Rules), slices.Concat(p.Notices, q.Notices)
		p.Read, p.Hide, p.ProjectEnv = slices.Concat(p.Read, q.Read), slices.Concat(p.Hide, q.Hide), slices.Concat(q.Env, p.ProjectEnv)
		if !p.chosen.mode {
			p.Mode, p.chosen.mode = q.Mode, q.chosen.mode
		}
		if !p.chosen.askTimeout {
			p.AskTimeout, p.chosen.askTimeout = q.AskTimeout, q.chosen.askTimeout
		}
		if !p.chosen.failOnDeny {
			p.FailOnDeny, p.chosen.failOnDeny = q.FailOnDeny, q.chosen.failOnDeny
		}
		p.Name, p.Timeout, p.Setup = cmp.Or(p.Name, q.Name), cmp.Or(p.Timeout, q.Timeout), cmp.Or(p.Setup, q.Setup)
		p.Memory, p.Processes, p.CPUs = cmp.Or(p.Memory, q.Memory), cmp.Or(p.Processes, q.Processes), cmp.Or(p.CPUs, q.CPUs)
	}
}
