package run

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"sbx/allowlists"
	"sbx/internal/agent"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/rules/advice"
	"sbx/launcher"
)

// addAgent gives a recognised agent its variables and settings, with placeholders
// for its credentials. Any command gets placeholders for the agents' keys that it is given.
func (r *runner) addAgent(ctx context.Context) error {
	v, env := r.view, r.env
	prepare := agent.PrepareKeys
	if r.agent != nil {
		prepare = r.agent.Prepare
		if top := r.guard.layout.Enclosing; top != "" && v.rootOf(top) == "" {
			r.Notice("the project is a part of the repository " + top + ", so git will not work; to let it, run from there")
		}
	} else if r.NoAgentKeys || !r.hasAgentKey() {
		return nil
	}
	host := agent.Host{
		Home: v.paths.Home, Project: v.project, Args: r.Command[1:], KeepAccount: r.Origin != nil,
		Environ: env.host, Given: env.given, Untrusted: env.untrusted(),
		ReadFile: v.readUnlessHidden, ListDir: listDir, Tainted: v.ledger.tainted,
		RunHelper: func(args []string, env map[string]string) (string, error) { return r.helper().Run(ctx, args, env) },
		Now:       time.Now(), Timeout: r.Profile.Timeout,
		Nested:   r.Profile.Nested && os.Geteuid() != 0, // root cannot map itself in a namespace
		Terminal: r.Stdout != nil && term.IsTerminal(int(r.Stdout.Fd())),
	}
	if !r.Profile.ExposeCredentials {
		host.Conceal = r.keeper.conceal
	}
	setup, err := prepare(host)
	if err != nil {
		return err
	}
	for _, text := range setup.Notices {
		r.Notice(text)
	}
	if setup.NoCredential != "" {
		r.loggedOut = errors.New(setup.NoCredential)
	}
	r.api, r.args, r.readOnly = setup.API, setup.Args, setup.ReadOnly
	for _, c := range setup.Credentials {
		if !r.keeper.has(c.Placeholder) {
			r.withhold([]string{c.Name}) // a given value would beat the placeholder
		}
	}
	maps.Copy(env.base, setup.Env)
	if err := r.keeper.addCredentials(setup.Credentials); err != nil {
		return err
	}
	return v.addAgentFiles(setup, strings.NewReplacer(r.keeper.swaps...))
}

// hasAgentKey reports whether the command is given a key that --secret has not concealed.
func (r *runner) hasAgentKey() bool {
	return len(r.env.given) > 0 && slices.ContainsFunc(agent.KeyVariables(), func(name string) bool {
		return r.env.given[name] != "" && !r.keeper.has(r.env.given[name])
	})
}

func listDir(path string) (names []string) {
	entries, _ := os.ReadDir(path) // the agent could not read it either
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// addAgentFiles conceals secrets in the copies, as in a permission that was saved
// with a token in it.
func (v *view) addAgentFiles(setup agent.Setup, conceal *strings.Replacer) error {
	for name, data := range setup.Files {
		data = []byte(conceal.Replace(string(data)))
		if filepath.IsAbs(name) {
			t, err := walk(name)
			if err != nil {
				return err
			}
			v.addContent(t.path, data)
		} else if v.private != "" {
			v.addContent(filepath.Join(v.home, name), data)
		}
	}
	if v.private == "" {
		return nil
	}
	for name, source := range setup.Folders {
		if t, err := v.ledger.follow(source); err == nil && t.isDir() && v.showable(t.path) {
			v.mounts = append(v.mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: filepath.Join(v.home, name), Source: t.path})
		}
	}
	for _, name := range setup.Scratch {
		v.mounts = append(v.mounts, launcher.Mount{Kind: launcher.Scratch, Path: filepath.Join(v.home, name)})
	}
	for name, merge := range setup.State {
		if err := v.updatePrivate(name, merge, conceal); err != nil {
			return hint.With(fmt.Errorf("cannot prepare %s in the private home: %w", name, err), "remove it from "+v.private)
		}
	}
	return nil
}

// steerable reports whether a sandbox could write a file, or a link on the way to it.
func (v *view) steerable(path string) bool {
	writable := func(path string) bool { return within(path, v.project) || v.ledger.covering(path) != "" }
	t, _ := walk(path) // the user's commands get no further either
	return writable(t.path) || slices.ContainsFunc(t.links, func(l link) bool { return writable(l.path) })
}

func (v *view) readUnlessHidden(path string) ([]byte, error) {
	if t, err := walk(path); err == nil && withinAny(t.path, v.hidden) {
		return nil, os.ErrNotExist
	}
	return v.ledger.read(path)
}

// updatePrivate rewrites a file in the private home, which is the sandbox's to
// fill with links.
func (v *view) updatePrivate(name string, merge func(old []byte) ([]byte, error), conceal *strings.Replacer) error {
	home, err := os.OpenRoot(v.private)
	if err != nil {
		return err
	}
	defer home.Close()
	old, _ := readIn(home, name) // what cannot be read is replaced
	data, err := merge(old)
	if data = []byte(conceal.Replace(string(data))); err != nil || bytes.Equal(data, old) {
		return err
	}
	temporary := name + "." + rand.Text()
	if err := errors.Join(home.MkdirAll(filepath.Dir(name), 0o700), home.WriteFile(temporary, data, 0o600)); err != nil {
		return err
	}
	if err := home.Rename(temporary, name); err != nil {
		return errors.Join(err, home.Remove(temporary))
	}
	return nil
}

// An API is where an agent asks its model.
type API struct {
	Target allowlists.Target
	Local  bool // on loopback, so that only a host port leads there
}

// FindAPI returns the API of the job's agent, whether or not the profile lets it
// be reached, or nil if that is unknown. It records no run.
func FindAPI(ctx context.Context, job Job) (_ *API, err error) {
	job.Profile.Mode = config.Off
	r := runner{Job: job}
	defer func() { err = errors.Join(err, r.release()) }()
	if err := r.arrange(ctx); err != nil || r.api == nil {
		return nil, err
	}
	return locateAPI(r.agent.Name, r.api)
}

func locateAPI(name string, api *url.URL) (*API, error) {
	port := uint16(443)
	if api.Scheme == "http" {
		port = 80
	}
	target, err := allowlists.ParseTarget(api.Host, port)
	if err != nil {
		return nil, hint.With(fmt.Errorf("the base URL of %s: %w", name, err), "correct it in your variables or the agent's settings")
	}
	addr, _ := target.Addr()
	return &API{target, target.Host() == "localhost" || addr.IsLoopback() || addr.IsUnspecified()}, nil
}

// checkAPI stops a run whose agent would only retry a refused host for minutes.
// Nil rules mean that there is no network.
func checkAPI(name string, api *url.URL, rules *allowlists.Set, p config.Profile) error {
	at, err := locateAPI(name, api)
	if err != nil {
		return err
	}
	target := at.Target
	if at.Local {
		if slices.Contains(p.HostPorts, target.Port()) {
			return nil
		}
		return hint.With(fmt.Errorf("%s would not work: inside, its API host %s is the sandbox's own", name, target),
			fmt.Sprintf("to reach the host's, add --host-port %d", target.Port()))
	}
	if rules == nil {
		return hint.With(fmt.Errorf("%s needs %s, but --mode off leaves no network", name, target), "use --mode enforce")
	}
	decision := rules.Decide(allowlists.Query{Target: target})
	if decision.Allowed() || decision.Unsettled() && p.Mode != config.Enforce { // it will be learned, or asked about
		return nil
	}
	advice := advice.Explain(rules, allowlists.Query{Target: target}, decision.Reason, advice.EditableList(rules))
	return hint.With(fmt.Errorf("%s would not work: its API host %s is denied (%s)", name, target, decision.Reason), Suggestion(advice))
}

// Suggestion puts advice on one line.
func Suggestion(a advice.Explanation) string {
	if a.Command == "" || a.Note == "" {
		return a.Command + a.Note
	}
	return a.Command + "   # " + a.Note
}
