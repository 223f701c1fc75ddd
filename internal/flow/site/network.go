package site

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/flow/spec"
	"sbx/internal/hint"
	"sbx/internal/job"
)

// connect gives job the network that t may have.
func (s *Site) connect(ctx context.Context, t Task, j *job.Job) error {
	p, given := &j.Profile, s.options.Job.Profile
	if t.Workspace == spec.Lab || s.options.Over == spec.DataRoom {
		t.Allow, t.Lists = nil, nil
	}
	rules, err := parseRules(t.Allow)
	if err != nil {
		return err
	}
	api, err := s.findAPI(ctx, t)
	if err != nil {
		return err
	}
	if err := s.checkModels(ctx, t); err != nil {
		return err
	}
	var users []allowlists.Rule
	if given.Mode != config.Off && (api != nil && !api.Local || len(rules)+len(t.Lists) > 0) {
		set, err := allowlists.Load(given.Source(j.Paths))
		if err != nil {
			return err
		}
		users = set.Rules()
		if api != nil && !api.Local {
			rule, err := ruleFor(api.Target, users)
			if err != nil {
				return err
			}
			rules = append(rules, rule)
		}
	}
	if t.Workspace == spec.Repo && (t.Writes || !t.isAgent()) {
		p.Lists, p.Rules = slices.Concat(given.Source(j.Paths).Lists, t.Lists), slices.Concat(given.Rules, rules)
		return nil
	}

	// Of the user's network only the refusals are left.
	j.NoPreset, p.HostPorts, p.Mode = true, nil, config.Off
	if given.Mode != config.Off && len(rules)+len(t.Lists) > 0 {
		p.Mode = config.Enforce
	}
	p.Lists = append([]string{}, t.Lists...) // nil would mean the default list
	p.Rules = slices.Concat(rules, slices.DeleteFunc(slices.Clone(users), func(r allowlists.Rule) bool { return !r.Deny }))
	if api != nil && api.Local && slices.Contains(given.HostPorts, api.Target.Port()) {
		p.HostPorts = []uint16{api.Target.Port()}
	}
	return nil
}

// findAPI returns where t's agent asks its model, or nil for a command or an API
// that is unknown. It looks from an empty folder, so that no settings in the
// repository or among the data have a say.
func (s *Site) findAPI(ctx context.Context, t Task) (api *job.API, err error) {
	if !t.isAgent() {
		return api, nil
	}
	t.Workspace, t.Writes = spec.None, false
	j := s.confine(t)
	j.Notice = func(string) {}
	if api, err = job.FindAPI(ctx, j); err != nil || s.options.Over != spec.DataRoom {
		return api, err
	}
	const local = "point the agent at a model on this machine, and name its port with --host-port"
	switch {
	case api == nil:
		return nil, hint.With(fmt.Errorf("cannot tell where %s would send the data", t.Command[0]), local)
	case !api.Local && !s.options.DataMayLeave:
		return nil, hint.With(fmt.Errorf("the data would leave this machine: %s uses the remote model at %s", t.Command[0], api.Target),
			local+"; or, if the data may go there, add --data-may-leave")
	}
	return api, nil
}

// checkModels refuses a model that a local server would run elsewhere.
func (s *Site) checkModels(ctx context.Context, t Task) error {
	if !t.isAgent() || s.options.Over != spec.DataRoom || s.options.DataMayLeave {
		return nil
	}
	j := s.confine(t)
	j.Notice = func(string) {}
	models, err := job.FindModels(ctx, j)
	if i := slices.IndexFunc(models, isCloudModel); i >= 0 {
		return hint.With(fmt.Errorf("the data would leave this machine: %s is set to use the cloud model %q", t.Command[0], models[i]),
			"name a local model in its place; or, if the data may go there, add --data-may-leave")
	}
	return err
}

// isCloudModel goes by Ollama's names, such as glm-4.6:cloud and gpt-oss:120b-cloud.
func isCloudModel(name string) bool {
	name, _, _ = strings.Cut(strings.ToLower(name), "[") // Claude Code's, for the size of the context
	name = strings.TrimSuffix(strings.TrimSpace(name), ":latest")
	return strings.HasSuffix(name, "-cloud") || strings.HasSuffix(name, ":cloud")
}

// ruleFor allows just the API. It may have a private address if a rule of the user's says so.
func ruleFor(api allowlists.Target, users []allowlists.Rule) (allowlists.Rule, error) {
	rule, _, err := allowlists.ParseRule(api.String(), false, allowlists.Origin{List: "the agent's API"})
	rule.Private = slices.ContainsFunc(users, func(r allowlists.Rule) bool {
		return r.Private && !r.Deny && !r.Expired(time.Now()) && r.Pattern.Matches(api)
	})
	return rule, err
}

// parseRules reads a stage's rules and presets.
func parseRules(allow []string) (rules []allowlists.Rule, err error) {
	for _, text := range allow {
		if strings.HasPrefix(text, "@") {
			preset, err := allowlists.Load(allowlists.Source{Lists: []string{text}})
			if err != nil {
				return nil, err
			}
			rules = append(rules, preset.Rules()...)
			continue
		}
		rule, _, err := allowlists.ParseRule(text, false, allowlists.Origin{List: "the stage's allow"})
		if err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, nil
}
