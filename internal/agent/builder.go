package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/text/units"
)

// A builder fills a Setup, with the steps that the agents have in common.
type builder struct {
	Setup
	host    Host
	offline bool                  // the command asks no model, so it needs no login
	sources map[string]Credential // the functions of those that can change, by name
	settled map[string]bool       // variables that conceal has dealt with
}

func newBuilder(host Host) *builder {
	return &builder{
		host:    host,
		sources: map[string]Credential{},
		settled: map[string]bool{},
		Setup: Setup{
			Env:     map[string]string{},
			Files:   map[string][]byte{},
			Folders: map[string]string{},
			State:   map[string]func([]byte) ([]byte, error){},
		},
	}
}

func (b *builder) noticef(format string, args ...any) {
	b.Notices = append(b.Notices, fmt.Sprintf(format, args...))
}

// lacksCredentialf gives the notice that the agent has no way to sign in.
func (b *builder) lacksCredentialf(format string, args ...any) {
	b.NoCredential = fmt.Sprintf(format, args...)
	b.Notices = append(b.Notices, b.NoCredential)
}

// hostDir returns the folder that a variable of the host names, or fallback.
func (b *builder) hostDir(variable, fallback string) string {
	if dir := b.host.Environ[variable]; dir != "" {
		return b.inProject(dir)
	}
	return fallback
}

// tainted reports whether the project, or some sandbox, may have written a file.
func (b *builder) tainted(file string) bool {
	rel, err := filepath.Rel(b.host.Project, file)
	return err == nil && filepath.IsLocal(rel) || b.host.Tainted != nil && b.host.Tainted(file)
}

// inProject resolves a path as the agent would, from its working directory.
func (b *builder) inProject(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(b.host.Project, path)
}

// pass sets each named variable from the last source that has it, and from the
// user's flags before all. An empty value unsets it.
func (b *builder) pass(names []string, sources ...map[string]string) {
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

// passCredential is pass for variables that stand in for each other. If the
// user gave one, the host's stay outside: the agent might prefer them.
func (b *builder) passCredential(names []string, sources ...map[string]string) {
	if anySet(b.host.Given, names) {
		sources = nil
	}
	b.pass(names, sources...)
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

// read returns a file as UTF-8, or nothing if it does not exist.
func (b *builder) read(path string) ([]byte, error) {
	raw, err := b.host.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return []byte(text), nil
}

func (b *builder) list(dir string) []string {
	if b.host.ListDir == nil {
		return nil
	}
	return b.host.ListDir(dir)
}

// load reads a file of the user's. One that does not exist is empty.
func (b *builder) load(path string, parse func([]byte) (document, error)) (document, error) {
	text, err := b.read(path)
	if err != nil {
		return nil, err
	}
	doc, err := parse(text)
	if err != nil {
		return nil, hint.With(fmt.Errorf("%s: %w", path, err),
			"mend the file or move it away: sbx must read it to keep its credentials out of the sandbox")
	}
	return doc, nil
}

// peek reads a JSON file that can only change the API. A sandbox may have
// written it, so one that is broken or refused counts as empty and stops nothing.
func (b *builder) peek(path string) document {
	doc, _ := b.load(path, parseJSON)
	return doc
}

// copyFiles copies the named text files of dir to the folder inside.
func (b *builder) copyFiles(inside, dir string, names ...string) {
	for _, name := range names {
		if text, err := b.read(filepath.Join(dir, name)); err != nil {
			b.noticef("%s is left out: %v", name, err)
		} else if len(text) > 0 {
			b.Files[filepath.Join(inside, name)] = []byte(redactKeys(string(text)))
		}
	}
}

func (b *builder) showFolders(inside, dir string, names ...string) {
	for _, name := range names {
		b.Folders[filepath.Join(inside, name)] = filepath.Join(dir, name)
	}
}

// checkLogin refuses a stored login that has expired. Refresh tokens stay
// outside, so it also warns of one that is about to. The zero time is unknown.
func (b *builder) checkLogin(product string, expires time.Time, advice string) error {
	switch left := expires.Sub(b.host.Now); {
	case expires.IsZero():
	case left <= 0:
		return hint.With(fmt.Errorf("the stored %s %w %s ago", product, ErrLoginExpired, units.Duration(b.host.Now.Sub(expires))), advice)
	case left < b.host.Timeout && b.host.Conceal != nil:
		b.noticef("the stored %s login expires in %s, before the timeout of %s; the run follows it if it is renewed outside sbx",
			product, units.Duration(left), units.Duration(b.host.Timeout))
	case left < b.host.Timeout:
		b.noticef("the stored %s login expires in %s, before the timeout of %s, and cannot be renewed inside the sandbox",
			product, units.Duration(left), units.Duration(b.host.Timeout))
	case left < time.Hour && b.host.Conceal != nil:
		b.noticef("the stored %s login expires in %s; the run follows it if it is renewed outside sbx", product, units.Duration(left))
	case left < time.Hour:
		b.noticef("the stored %s login expires in %s, and cannot be renewed inside the sandbox", product, units.Duration(left))
	}
	return nil
}

// parseBaseURL returns raw without the parts that may be secret, or nil if it
// is not a web address.
func parseBaseURL(raw string) *url.URL {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" {
		return nil
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}
}

// setAPI takes the base URL from a setting of the user's.
func (b *builder) setAPI(setting, raw string) error {
	if b.API = parseBaseURL(raw); b.API == nil && !b.offline {
		return hint.With(fmt.Errorf("%s is not a web address", setting), "write it in full, such as https://gateway.example.com")
	}
	return nil
}

// redirectAPI takes the base URL from a file that overrules the user's own.
func (b *builder) redirectAPI(file, raw string) {
	before := b.API
	if b.API = parseBaseURL(raw); b.API != nil && (before == nil || before.Host != b.API.Host) {
		what := "requests, and so its credential,"
		if b.host.Conceal != nil {
			what = "requests"
		}
		b.noticef("%s sends the agent's %s to %s", file, what, b.API.Host)
	}
}
