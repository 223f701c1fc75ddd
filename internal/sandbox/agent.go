package sandbox

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/agent"
	"sbx/internal/fstree"
	"sbx/internal/secret"
	"sbx/launcher"
)

// loadAgent gives a recognised agent its variables and settings, with placeholders
// for its credentials. Any command gets placeholders for the agents' keys that it is given.
func (s *Setup) loadAgent(ctx context.Context) (err error) {
	prepare := agent.PrepareKeys
	if s.agent != nil {
		prepare = s.agent.Prepare
	} else if s.request.Withhold.AgentKeys || !s.isGivenAgentKey() {
		return nil
	}
	if s.agentSetup, err = prepare(s.agentHost(ctx)); err != nil {
		return err
	}
	for _, text := range s.agentSetup.Notices {
		s.request.Notice(text)
	}
	for _, c := range s.agentSetup.Credentials {
		if !s.secrets.isPlaceholder(c.Placeholder) {
			s.drop([]string{c.Name}) // a given value would beat the placeholder
		}
	}
	maps.Copy(s.env.base, s.agentSetup.Env)
	for _, c := range s.agentSetup.Credentials {
		if s.secrets.isPlaceholder(c.Placeholder) {
			continue
		}
		if err := s.addCredential(c); err != nil {
			return err
		}
	}
	s.closeUnusedHosts()
	return nil
}

func (s *Setup) agentHost(ctx context.Context) agent.Host {
	p := s.request.Profile
	host := agent.Host{
		Home: s.paths.Home, Project: s.project, Args: s.agentArgs(), KeepAccount: s.origin != nil,
		Environ: s.hostEnv, Given: s.env.given, Untrusted: s.env.untrusted(),
		ReadFile: s.readUnlessHidden, ReadState: s.readHomeFile, ListDir: listDir, Tainted: s.history.Tainted,
		RunHelper: func(args []string, env map[string]string) (string, error) {
			return s.secretHelper().Run(ctx, args, env)
		},
		Now: time.Now(), Timeout: p.Timeout + p.Retry,
		Nested:   p.Nested && os.Geteuid() != 0, // root cannot map itself in a namespace
		Terminal: s.request.Terminal, Instructions: s.instructions(),
	}
	if !p.ExposeCredentials {
		host.Conceal = s.secrets.placeholderFor
	}
	return host
}

// agentArgs returns none for a script, whose own are not the agent's.
func (s *Setup) agentArgs() []string {
	if s.wrapped {
		return nil
	}
	return slices.Clone(s.Command[1:])
}

// isGivenAgentKey reports whether the command is given a key that --secret has not replaced.
func (s *Setup) isGivenAgentKey() bool {
	return len(s.env.given) > 0 && slices.ContainsFunc(agent.KeyVariables(), func(name string) bool {
		return s.env.given[name] != "" && !s.secrets.isPlaceholder(s.env.given[name])
	})
}

func listDir(path string) (names []string) {
	entries, _ := os.ReadDir(path) // the agent could not read it either
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// agentFiles returns the copies of the agent's settings, by their paths inside.
// They are redacted, since a permission may have been saved with a token in it.
func (s *Setup) agentFiles() (map[string][]byte, error) {
	files := map[string][]byte{}
	for name, data := range s.agentSetup.Files {
		data = []byte(s.secrets.redact(string(data)))
		if filepath.IsAbs(name) {
			r, err := fstree.Resolve(name)
			if err != nil {
				return nil, err
			}
			files[r.Path] = data
		} else if !s.realHome {
			files[filepath.Join(s.home, name)] = data
		}
	}
	return files, nil
}

func (b *specBuilder) addAgentFiles() error {
	files, err := b.agentFiles()
	for _, path := range slices.Sorted(maps.Keys(files)) {
		b.addContent(path, files[path])
	}
	if err != nil || b.realHome {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(b.agentSetup.Dirs)) {
		if r, err := b.history.Resolve(b.agentSetup.Dirs[name]); err == nil && r.IsDir() && b.safeToShow(r.Path) {
			b.add(launcher.Mount{Kind: launcher.ReadOnly, Path: filepath.Join(b.home, name), Source: r.Path})
			for _, key := range keyFilesIn(r.Path) {
				if b.isGuardData(name, filepath.Join(r.Path, key)) {
					continue
				}
				b.add(launcher.Mount{Kind: launcher.Hidden, Path: filepath.Join(b.home, name, key)})
				if filepath.Base(key) != ".git" {
					b.differencef("%s is hidden, since its name is that of a key file", filepath.Join("~", name, key))
				}
			}
		}
	}
	return b.addAgentReferences()
}

// isGuardData reports whether a file in one of the agent's directories is only about
// secrets, as a hook's secret-patterns.json is. To hide it would switch that guard off.
func (b *specBuilder) isGuardData(dir, file string) bool {
	name := filepath.Base(file)
	if !slices.Contains([]string{"hooks", "policies", "rules"}, filepath.Base(dir)) || !strings.Contains(name, "secret") && !strings.Contains(name, "credential") {
		return false
	}
	text, err := b.history.Read(file)
	return err == nil && !secret.HoldsKey(string(text))
}

// AgentAPI returns the agent's name and the base URL at which it asks its model.
// That is nil for another command, and if it is unknown or will not be asked.
func (s *Setup) AgentAPI() (name string, api *url.URL) {
	if s.agent == nil {
		return "", nil
	}
	return s.agent.Name, s.agentSetup.API
}

// GuardURLs returns the services that the agent's guards ask.
func (s *Setup) GuardURLs() []agent.GuardURL { return s.agentSetup.GuardURLs }

// CheckLogin returns an error if the agent has no credential.
func (s *Setup) CheckLogin() error {
	if s.agentSetup.NoCredential != "" {
		return errors.New(s.agentSetup.NoCredential)
	}
	return nil
}

// AgentModels returns the names of the models that the agent may ask for, going
// by its settings as they will be inside.
func (s *Setup) AgentModels() ([]string, error) {
	files, err := s.agentFiles()
	if err != nil || s.agent == nil {
		return nil, err
	}
	env := maps.Clone(s.env.base)
	maps.Copy(env, s.env.given)
	readInside := func(path string) ([]byte, error) {
		if data, ok := files[path]; ok {
			return data, nil
		}
		if fstree.Within(path, s.home) && !fstree.Within(path, s.project) {
			return nil, os.ErrNotExist
		}
		return s.readUnlessHidden(path)
	}
	return s.agent.Models(agent.Host{Home: s.home, Project: s.project, Args: s.agentArgs(), Environ: env, ReadFile: readInside, ListDir: listDir}), nil
}
