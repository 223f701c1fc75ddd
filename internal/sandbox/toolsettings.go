package sandbox

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/secret"
	"sbx/internal/text/environ"
	"sbx/internal/toolconfig"
	"sbx/launcher"
	"sbx/proxy"
)

// loadToolSettings gives package managers and version managers the user's settings,
// and makes a secret of each registry's login.
func (s *Setup) loadToolSettings() error {
	if s.request.Helper || s.request.Withhold.AllButAgent {
		return nil
	}
	s.toolSettings = toolconfig.Load(toolconfig.Host{
		Home: s.home, Above: s.dirsAboveProject(), Environ: s.hostEnv, Given: s.env.given,
		ReadFile: s.readSettings, Shown: s.isShown, Tainted: s.history.Tainted, Conceal: s.substituteFor,
	})
	for name, value := range s.toolSettings.Env {
		s.env.trusted[name] = value
		if environ.Map(s.request.Profile.ProjectEnv)[name] == "" {
			s.env.base[name] = value
		}
	}
	for _, login := range s.toolSettings.Logins {
		if err := s.addLogin(login); err != nil {
			return err
		}
	}
	s.trustRegistries()
	return nil
}

// Registries returns the hosts from which the user's own settings have package managers fetch.
func Registries(paths config.Paths, project string, env []string) ([]toolconfig.Registry, error) {
	plan, err := newMountPlan(paths)
	if err != nil {
		return nil, err
	}
	plan.project = config.RealPath(project)
	plan.history.Add(plan.project)
	s := &Setup{Access: Access{mountPlan: plan}}
	return toolconfig.Load(toolconfig.Host{
		Home: s.home, Above: s.dirsAboveProject(), Environ: environ.Map(env),
		ReadFile: s.readSettings, Shown: s.isShown, Tainted: s.history.Tainted, Conceal: s.substituteFor,
	}).Registries, nil
}

// dirsAboveProject returns those below the home. The rest of a repository stays closed.
func (s *Setup) dirsAboveProject() (dirs []string) {
	for dir := filepath.Dir(s.project); dir != s.home && fstree.Within(dir, s.home); dir = filepath.Dir(dir) {
		if top := s.gitLayout.Enclosing; top == "" || !fstree.Within(dir, top) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// readSettings is quick for a file that does not exist, as most do not.
func (p *mountPlan) readSettings(path string) ([]byte, error) {
	if _, err := os.Lstat(path); err != nil {
		return nil, fs.ErrNotExist
	}
	return p.readUnlessHidden(path)
}

// isShown reports whether the user has shown a file at its own path.
func (p *mountPlan) isShown(path string) bool {
	return p.shows(config.RealPath(filepath.Dir(path))) ||
		slices.ContainsFunc(p.mounts, func(m launcher.Mount) bool { return m.Path == path && m.Kind != launcher.Hidden })
}

// substituteFor returns what stands for a registry's login. If the user has passed the
// same value, as a secret or as it is, that choice holds.
func (s *Setup) substituteFor(value string) (substitute string, isNew bool) {
	if i := slices.Index(s.secrets.pairs, value); i >= 0 {
		return s.secrets.pairs[i|1], false
	}
	for name, given := range s.env.given {
		if given == value && s.env.trusted[name] == value {
			return value, false
		}
	}
	return secret.Placeholder(value), true
}

// addLogin does not have the value replaced in arguments and variables, as add does:
// a password may be a common word, and a project's .env may have a copy that it needs.
func (s *Setup) addLogin(login toolconfig.Login) error {
	added := proxy.Secret{
		Name: "the login in " + login.Source, Placeholder: login.Placeholder, Download: true,
		Value: func() (string, error) { return login.Value, nil },
	}
	for _, host := range login.Hosts {
		pattern, err := allowlists.ParsePattern(host)
		if err != nil {
			return err
		}
		added.Hosts = append(added.Hosts, pattern)
	}
	s.secrets.forProxy = append(s.secrets.forProxy, added)
	// It may be a link into a folder of dotfiles that is shown.
	if file := config.RealPath(login.File); login.File != "" && s.shows(file) && !s.isWritable(file) {
		s.hide(file)
	}
	return nil
}

// trustRegistries has the proxy verify a secret's host as the tool that uses it would.
func (s *Setup) trustRegistries() {
	for host, files := range s.toolSettings.AuthoritiesOf {
		target, err := allowlists.ParseTarget(host, 443)
		for i := range s.secrets.forProxy {
			held := &s.secrets.forProxy[i]
			for _, file := range files {
				if err == nil && !s.history.Tainted(file) && slices.ContainsFunc(held.Hosts, func(p allowlists.Pattern) bool { return p.Matches(target) }) {
					held.RootCAs = append(held.RootCAs, s.certificatesIn(file)...)
				}
			}
		}
	}
}

// addToolSettings shows the copies, and what they point to.
func (b *specBuilder) addToolSettings() {
	settings := b.toolSettings
	b.differences = append(b.differences, settings.Differences...)
	for _, path := range slices.Sorted(maps.Keys(settings.Files)) {
		if dir := config.RealPath(filepath.Dir(path)); b.shows(dir) || !fstree.Within(path, b.home) {
			b.addContent(filepath.Join(dir, filepath.Base(path)), settings.Files[path]) // over the one in a toolchain
		} else {
			b.addContent(path, settings.Files[path])
		}
	}
	// git and curl would offer a ~/.netrc's logins before the user's secrets.
	if settings.Netrc != nil {
		b.env.base["NETRC"] = launcher.ReservedDir + "/netrc"
		b.addContent(b.env.base["NETRC"], settings.Netrc)
	}
	f := b.newReferenceFinder()
	for _, r := range settings.References {
		b.reportLeftOut(r.Setting, f.addReference(r.Path))
	}
}
