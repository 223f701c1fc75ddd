package sandbox

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/agent"
	"sbx/internal/git"
	"sbx/internal/secret"
	"sbx/proxy"
)

// A secretSet holds a run's secrets, which the proxy gets and the sandbox does not.
type secretSet struct {
	forProxy []proxy.Secret
	logins   []git.Login

	pairs    []string // each value, followed by its placeholder
	replacer *strings.Replacer
}

func (set *secretSet) add(s proxy.Secret, value string) {
	set.forProxy = append(set.forProxy, s)
	set.pairs = append(set.pairs, value, s.Placeholder)
	set.replacer = strings.NewReplacer(set.pairs...)
}

func (set *secretSet) isPlaceholder(text string) bool {
	return slices.ContainsFunc(set.forProxy, func(s proxy.Secret) bool { return s.Placeholder == text })
}

// covers reports whether target has a secret.
func (set *secretSet) covers(target allowlists.Target) bool {
	return slices.ContainsFunc(set.forProxy, func(s proxy.Secret) bool {
		return slices.ContainsFunc(s.Hosts, func(p allowlists.Pattern) bool { return p.Matches(target) })
	})
}

// placeholderFor is for an agent's credential, which --secret may have replaced already.
func (set *secretSet) placeholderFor(value string) string {
	if set.isPlaceholder(value) {
		return value
	}
	return secret.Placeholder(value)
}

// redact puts placeholders in place of the values in text.
func (set *secretSet) redact(text string) string {
	if set.replacer == nil {
		return text
	}
	return set.replacer.Replace(text)
}

func (set *secretSet) occursIn(text string) bool { return set.redact(text) != text }

// loadSecrets fetches the secrets that the profile names.
func (s *Setup) loadSecrets(ctx context.Context) error {
	getenv := func(name string) string {
		if value, ok := s.env.given[name]; ok {
			return value
		}
		return s.hostEnv[name]
	}
	source := secret.Source{
		Settings: s.request.Config, Home: s.paths.Home, ReadFile: s.history.Read, Getenv: getenv, Helper: s.secretHelper(), Untrusted: s.env.untrusted(),
	}
	secrets, err := source.Load(ctx, s.request.Profile.Secrets)
	for _, loaded := range secrets {
		s.secrets.add(proxy.Secret{
			Name: loaded.Name, Placeholder: loaded.Placeholder, Hosts: loaded.Hosts,
			Value:   func() (string, error) { return loaded.Value, nil },
			Foreign: loaded.Foreign || s.request.Profile.ForeignCredentials,
		}, loaded.Value)
		s.env.given[loaded.Name] = loaded.Placeholder
		for _, host := range loaded.Hosts {
			s.secrets.logins = append(s.secrets.logins, git.Login{Host: strings.TrimSuffix(host.String(), ":*"), Variable: loaded.Name})
		}
	}
	return err
}

// addCredential makes a secret of an agent's credential.
func (s *Setup) addCredential(c agent.Credential) error {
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
	// It must not open a host that another secret has closed to other credentials.
	closed := slices.ContainsFunc(c.Hosts, func(host string) bool {
		target, err := allowlists.ParseTarget(host, 443)
		return err != nil || s.secrets.covers(target)
	})
	s.secrets.add(proxy.Secret{
		Name: cmp.Or(c.Label, c.Name), Placeholder: c.Placeholder, Hosts: hosts, Value: c.Value, Refused: c.Refused,
		Foreign: s.request.Profile.ForeignCredentials || c.Shared && !closed,
	}, value)
	return nil
}

// closeUnusedHosts keeps other credentials from the vendor's hosts that only the agent's
// preset opens, since a stranger's account there could receive data.
func (s *Setup) closeUnusedHosts() {
	if !s.agentSetup.LoginConcealed || s.request.Profile.ForeignCredentials {
		return
	}
	var hosts []allowlists.Pattern
	rules, preset := s.request.Rules.Rules(), "@"+s.agent.Name
	for _, r := range rules {
		if r.Origin.List != preset || !r.Requests.IsZero() {
			continue
		}
		target, err := allowlists.ParseTarget(r.Pattern.String(), 443)
		wanted := slices.ContainsFunc(rules, func(other allowlists.Rule) bool {
			return other.Origin.List != preset && !other.Deny && other.Requests.IsZero() && !other.Expired(time.Now()) && other.Pattern.Matches(target)
		})
		if err == nil && !wanted && !s.secrets.covers(target) {
			hosts = append(hosts, r.Pattern)
		}
	}
	if hosts == nil {
		return
	}
	// An agent may send its placeholder there, which passes as it is and is no denial.
	for _, c := range s.agentSetup.Credentials {
		s.secrets.forProxy = append(s.secrets.forProxy, proxy.Secret{
			Name: "no credential", Placeholder: c.Placeholder, Hosts: hosts,
			Value: func() (string, error) { return c.Placeholder, nil },
		})
	}
}

// secretHelper runs the user's commands that print a secret, unless a sandbox
// could write one of their files, or a link on the way to it.
func (s *Setup) secretHelper() secret.Helper {
	history := s.history.Clone()
	history.Add(s.project)
	return secret.Helper{Project: s.project, Environ: s.hostEnv, DryRun: s.request.DryRun, Tainted: history.Steered}
}

// redactSecrets keeps the values out of the other ways in: a second variable, an
// argument that the user's shell expanded, and the file that they came from.
func (s *Setup) redactSecrets() {
	for file, variables := range s.env.files {
		if slices.ContainsFunc(slices.Collect(maps.Values(variables)), s.secrets.occursIn) {
			s.hide(file)
		}
	}
	for _, variables := range []map[string]string{s.env.base, s.env.given} {
		for name, value := range variables {
			variables[name] = s.secrets.redact(value)
		}
	}
	s.Name = s.secrets.redact(s.Name)
	for _, args := range [][]string{s.Command, s.agentSetup.Args} {
		for i, arg := range args {
			args[i] = s.secrets.redact(arg)
		}
	}
}
