package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/agent"
	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/text/environ"
	"sbx/internal/toolconfig"
	"sbx/launcher"
)

// safeVariables pass into every sandbox, with those that start with LC_.
var safeVariables = []string{
	"PATH", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "CI", "EDITOR", "VISUAL", "PAGER",
	"TERM", "COLORTERM", "TERM_PROGRAM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR",
	"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
}

// certificateVariables name a company's CAs. They pass, and so do their files.
var certificateVariables = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
	"CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
}

// An environment is a command's variables, by where they come from.
type environment struct {
	base    map[string]string // the host's safe ones, and what sbx adds
	given   map[string]string // from --env and --env-file; these win
	trusted map[string]string // base and given, less what a sandbox may have written: only these choose mounts

	files map[string]map[string]string // what each --env-file set
}

func (s *Setup) loadEnv() error {
	base := maps.Clone(s.hostEnv)
	safe := slices.Concat(safeVariables, toolconfig.RootVariables(), certificateVariables)
	maps.DeleteFunc(base, func(name, _ string) bool { return !slices.Contains(safe, name) && !strings.HasPrefix(name, "LC_") })
	base["PATH"] = cmp.Or(base["PATH"], "/usr/local/bin:/usr/bin:/bin")
	// A crontab line names the project's virtual environment, but keeps it off the host's PATH.
	if bin := filepath.Join(s.hostEnv["VIRTUAL_ENV"], "bin"); filepath.IsAbs(bin) && fstree.Within(bin, s.project) && !slices.Contains(filepath.SplitList(base["PATH"]), bin) {
		base["PATH"] = bin + ":" + base["PATH"]
	}
	base["HOME"], base["PWD"] = s.paths.Home, s.project
	if s.isElsewhere() {
		dropHostPrograms(base)
	}
	// Whoever names their ssh agent's socket wants ssh to find it.
	if r, err := fstree.Resolve(s.hostEnv["SSH_AUTH_SOCK"]); err == nil && slices.Contains(s.writable, r.Path) {
		base["SSH_AUTH_SOCK"] = r.Path
	}
	s.env = environment{base: base, given: map[string]string{}, trusted: maps.Clone(base), files: map[string]map[string]string{}}

	p := s.request.Profile
	maps.Copy(base, environ.Map(p.ProjectEnv))
	for _, file := range p.EnvFiles {
		if err := s.loadEnvFile(s.absolute(file)); err != nil {
			return fmt.Errorf("--env-file: %w", err)
		}
	}
	for _, variable := range p.Env {
		name, value, set := strings.Cut(variable, "=")
		if !set {
			if value, set = s.hostEnv[name]; !set {
				s.differencef("--env: %s is not set here, so it is not set inside", name)
				continue
			}
		}
		s.env.given[name], s.env.trusted[name] = value, value
	}
	return nil
}

func (s *Setup) loadEnvFile(path string) error {
	r, err := s.history.Resolve(path)
	if err != nil {
		return err
	}
	if len(r.Links) > 0 && s.isHidden(r.Path) && s.history.Covering(r.Links[len(r.Links)-1].Path) != "" {
		return hint.With(fmt.Errorf("%s is a symlink to the hidden %s", path, r.Path), "if you mean that file, name it itself")
	}
	raw, err := s.history.Read(r.Path)
	if err != nil {
		return hint.With(err, "name a file of NAME=VALUE lines")
	}
	variables, err := config.ParseEnvFile(path, raw)
	s.env.files[r.Path] = variables
	maps.Copy(s.env.given, variables)
	if s.history.Covering(r.Path) == "" {
		maps.Copy(s.env.trusted, variables)
	}
	return err
}

// dropProxyVariables is needed because any but sbx's own would lead nowhere.
func (s *Setup) dropProxyVariables() {
	for _, name := range slices.Sorted(maps.Keys(s.env.given)) {
		if slices.Contains([]string{"http_proxy", "https_proxy", "all_proxy", "no_proxy"}, strings.ToLower(name)) {
			s.differencef("%s is ignored: sbx sets the proxy variables", name)
			delete(s.env.given, name)
		}
	}
}

// withholdVariables applies the request's Withhold.
func (s *Setup) withholdVariables() {
	w := s.request.Withhold
	if w.AllButAgent {
		// What the agent needs, its setup has copied into base.
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(s.env.given)), func(name string) bool { return s.env.base[name] == s.env.given[name] })
		s.dropGiven(names)
		if len(names) > 0 && s.agent != nil {
			s.noticef("only the model's own variables are passed here, and not %s", strings.Join(names, ", "))
		}
	}
	if w.AgentKeys {
		s.drop(agent.KeyVariables())
	}
	s.drop(w.Names)
}

// drop removes variables, wherever they came from.
func (s *Setup) drop(names []string) {
	for _, name := range names {
		delete(s.env.base, name)
	}
	s.dropGiven(names)
}

// dropGiven removes variables of --env and --env-file, and hides the files that set them.
func (s *Setup) dropGiven(names []string) {
	for _, name := range names {
		delete(s.env.given, name)
		for file, variables := range s.env.files {
			if variables[name] != "" {
				s.hide(file)
			}
		}
	}
}

func (e environment) clone() environment {
	e.base, e.given = maps.Clone(e.base), maps.Clone(e.given)
	return e
}

// value returns what name is set to inside.
func (e environment) value(name string) string { return cmp.Or(e.given[name], e.base[name]) }

func (e environment) setDefault(name, value string) {
	if e.value(name) == "" {
		e.base[name] = value
	}
}

// untrusted returns the given variables that a sandbox may have written.
func (e environment) untrusted() map[string]string {
	variables := maps.Clone(e.given)
	maps.DeleteFunc(variables, func(name, value string) bool { return e.trusted[name] == value })
	return variables
}

// list returns the variables as the command gets them.
func (e environment) list(network bool) (list []string) {
	all := maps.Clone(e.base)
	maps.Copy(all, e.given)
	if network {
		for name, value := range map[string]string{
			"http_proxy":  "http://" + launcher.ProxyAddress,
			"https_proxy": "http://" + launcher.ProxyAddress,
			"no_proxy":    "localhost,127.0.0.1,::1,0.0.0.0",
		} {
			all[name], all[strings.ToUpper(name)] = value, value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		list = append(list, name+"="+all[name])
	}
	return list
}
