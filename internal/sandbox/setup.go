package sandbox

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/agent"
	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/toolconfig"
	"sbx/launcher"
	"sbx/proxy"
)

// A Setup is a request with all its settings resolved. It holds the real values
// of the secrets, which go to the gateway and never into a Spec.
type Setup struct {
	Access

	// Name and Command are the request's, with placeholders for secrets.
	Name    string
	Command []string
	Prompt  string // for its stdin, from --prompt-file

	// TranscriptMark is a text that only this run's agent has in its transcripts, or "".
	TranscriptMark string

	agent        *agent.Agent // nil for other commands
	wrapped      bool         // the command is not the agent, and starts it
	agentSetup   agent.Setup
	toolSettings toolconfig.Settings
	env          environment
	secrets      secretSet
	gitLayout    git.Layout // of the project; empty with an origin

	// From PrepareHost.
	caches     []cache
	canOverlay bool
}

// Resolve reads the variables, secrets and agent settings that the request asks
// for. It refuses a request through which the command could change its own rules.
func (a *Access) Resolve(ctx context.Context) (*Setup, error) {
	s := &Setup{Access: *a, Name: a.request.Profile.Name, Command: slices.Clone(a.request.Command)}
	s.mountPlan = a.clone()
	var err error
	if s.agent, s.wrapped, err = agent.Choose(s.Command[0], a.request.Profile.Agent); err != nil {
		return nil, err
	}
	s.TranscriptMark = s.newTranscriptMark()
	if err := s.loadEnv(); err != nil {
		return nil, err
	}
	if err := s.addGitDir(); err != nil {
		return nil, err
	}
	// From here on, nothing more becomes writable.
	if err := s.hideOwnFiles(); err != nil {
		return nil, err
	}
	s.protectSelf()
	if err := s.loadSecrets(ctx); err != nil {
		return nil, err
	}
	if err := s.loadAgent(ctx); err != nil {
		return nil, err
	}
	if err := s.loadToolSettings(); err != nil {
		return nil, err
	}
	// From here on, all secrets are known.
	s.redactSecrets()
	s.withholdVariables()
	s.dropProxyVariables()
	return s, s.loadPrompt()
}

// Secrets returns what the gateway is to put in place of the placeholders.
func (s *Setup) Secrets() []proxy.Secret { return s.secrets.forProxy }

// Redact puts placeholders in place of the secrets in text.
func (s *Setup) Redact(text string) string { return s.secrets.redact(text) }

// IsSecret reports whether value is one of the secrets.
func (s *Setup) IsSecret(value string) bool { return slices.Contains(s.secrets.pairs, value) }

// ProxySocket returns the socket of the shared proxy that the profile names, or "".
func (s *Setup) ProxySocket() string { return s.proxySocket }

// ProjectName returns the project, as the log is to name it.
func (s *Setup) ProjectName() string {
	if s.origin != nil && fstree.Within(s.project, launcher.ReservedDir) {
		return s.origin.Dir
	}
	return s.project
}

// FindsProgram reports whether the command's program exists. It takes on trust
// a path in a replaced project, since the workspace may have other files, and any in another place.
func (s *Setup) FindsProgram() bool {
	name := s.Command[0]
	if s.isElsewhere() || strings.Contains(name, "/") && s.isReplaced(filepath.Clean(s.absolute(name))) {
		return true
	}
	return s.lookPath(name) != ""
}

// lookPath returns the host's program that a name would start inside, or "".
func (s *Setup) lookPath(name string) string {
	return findProgram(s.absolute, name, s.env.value("PATH"))
}

func findProgram(absolute func(string) string, name, searchPath string) string {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, dir := range filepath.SplitList(searchPath) {
			candidates = append(candidates, filepath.Join(dir, name))
		}
	}
	for _, path := range candidates {
		if r, err := fstree.Resolve(absolute(path)); err == nil && r.IsProgram() {
			return filepath.Clean(absolute(path))
		}
	}
	return ""
}
