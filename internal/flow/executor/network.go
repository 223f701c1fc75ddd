package executor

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

// networkNeeds is what a stage must reach, as found on the host for [connect].
type networkNeeds struct {
	lists     []string          // the stage's own
	rules     []allowlists.Rule // the stage's own, and one for a remote model
	modelPort uint16            // of a model on this machine, or 0
	userRules []allowlists.Rule // all that the profile puts in force, if the stage needs any host
}

func (e *Executor) findNetworkNeeds(ctx context.Context, stage spec.Stage, command []string) (needs networkNeeds, err error) {
	if !isIsolated(stage, e.options.Spec.Over) {
		needs.lists = stage.Lists
		if needs.rules, err = parseRules(stage.Allow); err != nil {
			return needs, err
		}
	}
	api, err := e.findAPI(ctx, stage, command)
	if err != nil {
		return needs, err
	}
	remoteModel := api != nil && !api.Local
	if api != nil && api.Local {
		needs.modelPort = api.Target.Port()
	}
	settings := e.options.Template.Settings
	if settings.Profile.Mode == config.Off || !remoteModel && len(needs.rules)+len(needs.lists) == 0 {
		return needs, nil
	}
	set, err := allowlists.Load(settings.Profile.Source(settings.Paths))
	if err != nil {
		return needs, err
	}
	needs.userRules = set.Rules()
	if remoteModel {
		rule, err := ruleForAPI(api.Target, needs.userRules)
		if err != nil {
			return needs, err
		}
		needs.rules = append(needs.rules, rule)
	}
	return needs, nil
}

// findAPI returns the API of a stage's agent, or nil for a command or an unknown
// API. It fails if a data room's data would leave the machine unasked.
func (e *Executor) findAPI(ctx context.Context, stage spec.Stage, command []string) (api *job.API, err error) {
	if !isAgent(stage) {
		return api, nil
	}
	// In an empty directory, no settings file in the repository or the data can choose the API.
	empty := stage
	empty.Workspace, empty.Writes = spec.None, false
	api, err = job.FindAPI(ctx, withoutNotices(e.confinedJob(empty, command)))
	if err != nil || e.options.Spec.Over != spec.DataRoom {
		return api, err
	}
	const useLocal = "point the agent at a model on this machine, and name its port with --host-port"
	switch {
	case api == nil:
		return nil, hint.With(fmt.Errorf("cannot tell where %s would send the data", command[0]), useLocal)
	case e.options.DataMayLeave:
		return api, nil
	case !api.Local:
		return nil, hint.With(fmt.Errorf("the data would leave this machine: %s uses the remote model at %s", command[0], api.Target),
			useLocal+"; or, if the data may go there, add --data-may-leave")
	}
	return api, checkModelsAreLocal(ctx, withoutNotices(e.confinedJob(stage, command)))
}

// checkModelsAreLocal refuses a model that a local server would run elsewhere.
func checkModelsAreLocal(ctx context.Context, j job.Job) error {
	models, err := job.FindModels(ctx, j)
	if i := slices.IndexFunc(models, isCloudModel); i >= 0 {
		return hint.With(fmt.Errorf("the data would leave this machine: %s is set to use the cloud model %q", j.Command[0], models[i]),
			"name a local model in its place; or, if the data may go there, add --data-may-leave")
	}
	return err
}

// isCloudModel goes by Ollama's names, such as glm-4.6:cloud and gpt-oss:120b-cloud.
func isCloudModel(name string) bool {
	name, _, _ = strings.Cut(strings.ToLower(name), "[") // Claude Code's suffix for the size of the context
	name = strings.TrimSuffix(strings.TrimSpace(name), ":latest")
	return strings.HasSuffix(name, "-cloud") || strings.HasSuffix(name, ":cloud")
}

// ruleForAPI allows just the API. It may have a private address if a rule of the user's says so.
func ruleForAPI(api allowlists.Target, userRules []allowlists.Rule) (allowlists.Rule, error) {
	rule, _, err := allowlists.ParseRule(api.String(), false, allowlists.Origin{List: "the agent's API"})
	rule.Private = slices.ContainsFunc(userRules, func(r allowlists.Rule) bool {
		return r.Private && !r.Deny && !r.Expired(time.Now()) && r.Pattern.Matches(api)
	})
	return rule, err
}

// parseRules reads a stage's rules and presets.
func parseRules(allow []string) (rules []allowlists.Rule, err error) {
	for _, text := range allow {
		more, _, err := config.ParseAllowed(text, allowlists.Origin{List: "the stage's allow"})
		if err != nil {
			return nil, err
		}
		rules = append(rules, more...)
	}
	return rules, nil
}
