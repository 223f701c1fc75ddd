package run

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/launcher"
)

// safeVariables pass into every sandbox, with those that start with LC_.
var safeVariables = []string{
	"PATH", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "CI", "EDITOR", "VISUAL", "PAGER",
	"TERM", "COLORTERM", "TERM_PROGRAM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR",
	"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
	"VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_VERSION", "RUSTUP_TOOLCHAIN",
}

// certificateVariables name a company's certificate authorities. They pass, and
// so do their files.
var certificateVariables = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
	"CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
}

// An environment is a command's variables, by where they come from.
type environment struct {
	host    map[string]string // all of the host's
	base    map[string]string // the host's safe ones, and what sbx adds
	given   map[string]string // from --env and --env-file
	trusted map[string]string // base and given, less what a sandbox may have written: only these choose mounts

	files map[string]map[string]string // what each --env-file set
}

func newEnvironment(environ []string, p config.Profile, v *view) (*environment, error) {
	e := &environment{host: map[string]string{}, base: map[string]string{}, given: map[string]string{}, files: map[string]map[string]string{}}
	safe := slices.Concat(safeVariables, toolchainVariables, certificateVariables)
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		if e.host[name] = value; slices.Contains(safe, name) || strings.HasPrefix(name, "LC_") {
			e.base[name] = value
		}
	}
	e.base["PATH"] = cmp.Or(e.base["PATH"], "/usr/local/bin:/usr/bin:/bin")
	e.base["HOME"], e.base["PWD"] = v.paths.Home, v.project
	// Whoever names their ssh agent's socket wants ssh to find it.
	if t, err := walk(e.host["SSH_AUTH_SOCK"]); err == nil && slices.Contains(v.writable, t.path) {
		e.base["SSH_AUTH_SOCK"] = t.path
	}
	e.trusted = maps.Clone(e.base)

	for _, variable := range p.ProjectEnv {
		name, value, _ := strings.Cut(variable, "=")
		e.base[name] = value
	}
	for _, file := range p.EnvFiles {
		if err := e.addFile(v.absolute(file), v); err != nil {
			return nil, fmt.Errorf("--env-file: %w", err)
		}
	}
	for _, variable := range p.Env {
		name, value, set := strings.Cut(variable, "=")
		if !set {
			if value, set = e.host[name]; !set {
				v.notice(fmt.Sprintf("--env: %s is not set here, so it is not set inside", name))
				continue
			}
		}
		e.given[name], e.trusted[name] = value, value
	}
	return e, nil
}

func (e *environment) getenv(name string) string { return e.host[name] }

// value returns what name is set to inside.
func (e *environment) value(name string) string { return cmp.Or(e.given[name], e.base[name]) }

// untrusted returns the given variables that a sandbox may have written.
func (e *environment) untrusted() map[string]string {
	variables := maps.Clone(e.given)
	maps.DeleteFunc(variables, func(name, value string) bool { return e.trusted[name] == value })
	return variables
}

func (e *environment) setDefault(name, value string) {
	if e.value(name) == "" {
		e.base[name] = value
	}
}

func (e *environment) addFile(path string, v *view) error {
	t, err := v.ledger.follow(path)
	if err != nil {
		return err
	}
	if len(t.links) > 0 && withinAny(t.path, v.hidden) && v.ledger.covering(t.links[len(t.links)-1].path) != "" {
		return hint.With(fmt.Errorf("%s is a symlink to the hidden %s", path, t.path), "if you mean that file, name it itself")
	}
	raw, err := v.ledger.read(t.path)
	if err != nil {
		return hint.With(err, "name a file of NAME=VALUE lines")
	}
	variables, err := config.ParseEnvFile(path, raw)
	e.files[t.path] = variables
	maps.Copy(e.given, variables)
	if v.ledger.covering(t.path) == "" {
		maps.Copy(e.trusted, variables)
	}
	return err
}

// list returns the variables as the command gets them. Proxy variables are
// always sbx's own: any others would lead nowhere.
func (e *environment) list(proxied bool, notice func(string)) []string {
	all := maps.Clone(e.base)
	for name, value := range e.given {
		if slices.Contains([]string{"http_proxy", "https_proxy", "all_proxy", "no_proxy"}, strings.ToLower(name)) {
			notice(name + " is ignored: sbx sets the proxy variables")
			continue
		}
		all[name] = value
	}
	if proxied {
		for name, value := range map[string]string{
			"http_proxy":  "http://" + launcher.ProxyAddress,
			"https_proxy": "http://" + launcher.ProxyAddress,
			"no_proxy":    "localhost,127.0.0.1,::1,0.0.0.0",
		} {
			all[name], all[strings.ToUpper(name)] = value, value
		}
	}
	var list []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		list = append(list, name+"="+all[name])
	}
	return list
}
