package agent

import (
	"fmt"
	"slices"
	"strings"
)

// A builder fills a Setup, with the steps that the agents have in common.
type builder struct {
	Setup
	host        Host
	offline     bool                  // the command asks no model, so it needs no login
	noServers   bool                  // the command starts none of the user's MCP servers
	guarded     bool                  // it has a hook that can refuse an action
	brokenGuard error                 // a guard that would not work without its credential
	renewable   map[string]Credential // credentials whose value can change, by name
	handled     map[string]bool       // variables that conceal has already decided on
}

func newBuilder(host Host) *builder {
	return &builder{
		host:      host,
		renewable: map[string]Credential{},
		handled:   map[string]bool{},
		Setup: Setup{
			Env:   map[string]string{},
			Files: map[string][]byte{},
			Dirs:  map[string]string{},
			State: map[string]func([]byte) ([]byte, error){},
		},
	}
}

func (b *builder) noticef(format string, args ...any) {
	b.Notices = append(b.Notices, fmt.Sprintf(format, args...))
}

func (b *builder) differencef(format string, args ...any) {
	b.Differences = append(b.Differences, fmt.Sprintf(format, args...))
}

// noCredentialf gives the notice that the agent has no way to sign in.
func (b *builder) noCredentialf(format string, args ...any) {
	b.NoCredential = fmt.Sprintf(format, args...)
	b.Notices = append(b.Notices, b.NoCredential)
}

// passEnv sets each named variable from the last source that has it, and from the
// user's flags before all. An empty value unsets it.
func (b *builder) passEnv(names []string, sources ...map[string]string) {
	for _, source := range append(slices.Clip(sources), b.host.Given) {
		for _, name := range names {
			if value, ok := source[name]; value != "" {
				b.Env[name] = value
			} else if ok {
				delete(b.Env, name)
			}
		}
	}
}

// passCredential is passEnv for variables that are alternatives to each other. If the
// user gave one, the host's stay outside: the agent might prefer them.
func (b *builder) passCredential(names []string, sources ...map[string]string) {
	if anySet(b.host.Given, names) {
		sources = nil
	}
	b.passEnv(names, sources...)
}

// lastValue returns a variable from the last source that has it.
func lastValue(name string, sources ...map[string]string) string {
	for _, source := range slices.Backward(sources) {
		if value, ok := source[name]; ok {
			return value
		}
	}
	return ""
}

func anySet(env map[string]string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return env[name] != "" })
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(value))
}
