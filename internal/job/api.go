package job

import (
	"context"
	"fmt"
	"slices"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/rules/advice"
	"sbx/internal/sandbox"
)

// An API is where an agent asks its model.
type API struct {
	Target allowlists.Target
	Local  bool // on loopback, so that only a host port leads there
}

// FindAPI returns the API of the job's agent, whether or not the profile lets it
// be reached, or nil if that is unknown. It records no run.
func FindAPI(ctx context.Context, j Job) (*API, error) {
	setup, err := resolve(ctx, j.withDefaults().request())
	if err != nil {
		return nil, err
	}
	return locateAPI(setup)
}

// FindModels returns the names of the models that the job's agent may ask for.
// It records no run.
func FindModels(ctx context.Context, j Job) ([]string, error) {
	setup, err := resolve(ctx, j.withDefaults().request())
	if err != nil {
		return nil, err
	}
	return setup.AgentModels()
}

func locateAPI(setup *sandbox.Setup) (*API, error) {
	name, url := setup.AgentAPI()
	if url == nil {
		return nil, nil
	}
	port := uint16(443)
	if url.Scheme == "http" {
		port = 80
	}
	target, err := allowlists.ParseTarget(url.Host, port)
	if err != nil {
		return nil, hint.With(fmt.Errorf("the base URL of %s: %w", name, err), "correct it in your variables or the agent's settings")
	}
	addr, _ := target.Addr()
	return &API{target, target.Host() == "localhost" || addr.IsLoopback() || addr.IsUnspecified()}, nil
}

// checkAPI stops a run whose agent would only retry a refused host for minutes.
func (r *run) checkAPI(setup *sandbox.Setup) error {
	api, err := locateAPI(setup)
	if api == nil {
		return err
	}
	name, _ := setup.AgentAPI()
	target, rules := api.Target, r.currentRules()
	if api.Local {
		if slices.Contains(r.Profile.HostPorts, target.Port()) {
			return nil
		}
		return hint.With(fmt.Errorf("%s would not work: inside, its API host %s is the sandbox's own", name, target),
			fmt.Sprintf("to reach the host's, add --host-port %d", target.Port()))
	}
	if rules == nil {
		return hint.With(fmt.Errorf("%s needs %s, but --mode off leaves no network", name, target), "use --mode enforce")
	}
	decision := rules.Decide(allowlists.Query{Target: target})
	if decision.Allowed() || decision.Unsettled() && r.Profile.Mode != config.Enforce { // it will be learned, or asked about
		return nil
	}
	why := advice.Explain(rules, allowlists.Query{Target: target}, decision.Reason, advice.EditableList(rules))
	return hint.With(fmt.Errorf("%s would not work: its API host %s is denied (%s)", name, target, decision.Reason), Suggestion(why))
}

// Suggestion puts advice on one line.
func Suggestion(a advice.Explanation) string {
	if a.Command == "" || a.Note == "" {
		return a.Command + a.Note
	}
	return a.Command + "   # " + a.Note
}
