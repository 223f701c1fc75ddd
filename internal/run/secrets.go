package run

import (
	"context"
	"maps"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/agent"
	"sbx/internal/git"
	"sbx/internal/secret"
	"sbx/proxy"
)

// A keeper holds a run's secrets, which the proxy gets and the sandbox does not.
type keeper struct {
	foreign bool // --foreign-credentials
	secrets []proxy.Secret
	swaps   []string // each value, followed by its placeholder
	logins  []git.Login
}

// loadSecrets fetches the secrets that the profile names.
func (r *runner) loadSecrets(ctx context.Context) error {
	r.keeper = &keeper{foreign: r.Profile.ForeignCredentials}
	getenv := func(name string) string {
		if value, ok := r.env.given[name]; ok {
			return value
		}
		return r.env.host[name]
	}
	source := secret.Source{
		Settings: r.Settings, Home: r.Paths.Home, ReadFile: r.view.ledger.read, Getenv: getenv, Helper: r.helper(), Untrusted: r.env.untrusted(),
	}
	secrets, err := source.Load(ctx, r.Profile.Secrets)
	for _, s := range secrets {
		r.keeper.add(s.Name, s.Placeholder, s.Hosts, s.Foreign, func() (string, error) { return s.Value, nil })
		r.keeper.swaps = append(r.keeper.swaps, s.Value, s.Placeholder)
		r.env.given[s.Name] = s.Placeholder
		for _, host := range s.Hosts {
			r.keeper.logins = append(r.keeper.logins, git.Login{Host: strings.TrimSuffix(host.String(), ":*"), Variable: s.Name})
		}
	}
	return err
}

func (r *runner) helper() secret.Helper {
	return secret.Helper{Project: r.view.project, Environ: r.env.host, Tainted: r.view.steerable}
}

func (k *keeper) add(name, placeholder string, hosts []allowlists.Pattern, foreign bool, value func() (string, error)) {
	k.secrets = append(k.secrets, proxy.Secret{Name: name, Placeholder: placeholder, Hosts: hosts, Value: value, Foreign: foreign || k.foreign})
}

func (k *keeper) has(placeholder string) bool {
	return slices.ContainsFunc(k.secrets, func(s proxy.Secret) bool { return s.Placeholder == placeholder })
}

// conceal is for an agent's credential, which --secret may have concealed already.
func (k *keeper) conceal(value string) string {
	if k.has(value) {
		return value
	}
	return secret.Placeholder(value)
}

func (k *keeper) addCredentials(credentials []agent.Credential) error {
	for _, c := range credentials {
		if k.has(c.Placeholder) {
			continue
		}
		value, err := c.Value()
		if err != nil {
			return err
		}
		hosts := make([]allowlists.Pattern, len(c.Hosts))
		for i, host := range c.Hosts {
			if hosts[i], err = allowlists.ParsePattern(host); err != nil {
				return err
			}
		}
		k.add(c.Name, c.Placeholder, hosts, false, c.Value)
		k.secrets[len(k.secrets)-1].Refused = c.Refused
		k.swaps = append(k.swaps, value, c.Placeholder)
	}
	return nil
}

// closeSideDoors keeps the values out of the other ways in: a second variable,
// an argument that the user's shell expanded, and the file that they came from.
func (r *runner) closeSideDoors() {
	swap := strings.NewReplacer(r.keeper.swaps...)
	for file, variables := range r.env.files {
		if slices.ContainsFunc(slices.Collect(maps.Values(variables)), func(value string) bool { return swap.Replace(value) != value }) {
			r.view.hide(trail{path: file})
		}
	}
	for _, variables := range []map[string]string{r.env.base, r.env.given} {
		for name, value := range variables {
			variables[name] = swap.Replace(value)
		}
	}
	if r.OnlyAgentEnv {
		r.keepAgentEnv()
	}
	r.Profile.Name, r.Command = swap.Replace(r.Profile.Name), slices.Clone(r.Command)
	for _, args := range [][]string{r.Command, r.args} {
		for i, arg := range args {
			args[i] = swap.Replace(arg)
		}
	}
}

// withhold drops variables, and covers the files that they came from.
func (r *runner) withhold(names []string) {
	for _, name := range names {
		delete(r.env.base, name)
		delete(r.env.given, name)
		for file, variables := range r.env.files {
			if variables[name] != "" {
				r.view.hide(trail{path: file})
			}
		}
	}
}
