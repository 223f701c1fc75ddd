package job

import (
	"context"
	"fmt"
	"net/url"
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
	api, err := locate(url)
	if err != nil {
		return nil, hint.With(fmt.Errorf("the base URL of %s: %w", name, err), "correct it in your variables or the agent's settings")
	}
	return &api, nil
}

func locate(u *url.URL) (API, error) {
	port := uint16(443)
	if u.Scheme == "http" {
		port = 80
	}
	target, err := allowlists.ParseTarget(u.Host, port)
	addr, _ := target.Addr()
	return API{target, target.Host() == "localhost" || addr.IsLoopback() || addr.IsUnspecified()}, err
}

// checkAPI stops a run whose agent would only retry a refused host for minutes,
// or would go ahead without a guard.
func checkAPI(setup *sandbox.Setup, p config.Profile, rules *allowlists.Set) error {
	api, err := locateAPI(setup)
	if api != nil {
		name, _ := setup.AgentAPI()
		err = api.checkReachable(name, "API host", p, rules)
	}
	for _, guard := range setup.GuardURLs() {
		if service, parseErr := locate(guard.URL); err == nil && parseErr == nil {
			err = service.checkReachable(guard.Setting, "host", p, rules)
		}
	}
	return err
}

func (api API) checkReachable(who, what string, p config.Profile, rules *allowlists.Set) error {
	target := api.Target
	if api.Local {
		if slices.Contains(p.HostPorts, target.Port()) {
			return nil
		}
		return hint.With(fmt.Errorf("%s would not work: inside, its %s %s is the sandbox's own", who, what, target),
			fmt.Sprintf("to reach the host's, add --host-port %d", target.Port()))
	}
	if rules == nil {
		return hint.With(fmt.Errorf("%s needs %s, but --mode off leaves no network", who, target), "use --mode enforce")
	}
	decision := rules.Decide(allowlists.Query{Target: target})
	if decision.Allowed() || decision.Unsettled() && p.Mode != config.Enforce { // it will be learned, or asked about
		return nil
	}
	why := advice.Explain(rules, allowlists.Query{Target: target}, decision.Reason, advice.ListOf(rules, p.Binding.List != ""))
	return hint.With(fmt.Errorf("%s would not work: its %s %s is denied (%s)", who, what, target, decision.Reason), Suggestion(why))
}

// Suggestion puts advice on one line.
func Suggestion(a advice.Explanation) string {
	if a.Command == "" || a.Note == "" {
		return a.Command + a.Note
	}
	return a.Command + "   # " + a.Note
}
