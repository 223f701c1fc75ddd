package toolconfig

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sbx/internal/secret"
	"sbx/internal/text/lazy"
)

var (
	// proxyKey matches the settings that would lead past sbx's proxy, and so nowhere.
	proxyKey = lazy.Regexp(`(?i)(?:^|[._-])(?:https?|all|no|non|socks)?[_-]?proxy(?:hosts?|port|user|password)?$|^proxies\.`)

	// variableUse matches ${NAME} as npm, Yarn and Maven write it, with or without a default.
	variableUse = lazy.Regexp(`\$\{(?:env\.)?(\w+)(?:\?|:?-([^}]*))?\}`)

	urlInText  = lazy.Regexp(`\bhttps?://(?:[^\s/]*@)?[^\s,|"']+`)
	urlWord    = lazy.Regexp(`\bhttps?://\S+`)
	randomWord = lazy.Regexp(`[A-Za-z0-9]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	separators = lazy.Regexp(`[^A-Za-z0-9]`)
)

// A judge decides what becomes of each setting of one tool.
type judge struct {
	*loader
	tool        *tool
	patterns    map[string]*regexp.Regexp
	registries  []scopedURL
	authorities []string
}

// A scopedURL is a registry, for the logins of its scope.
type scopedURL struct {
	scope  string
	url    *url.URL
	source *source
}

func newJudge(l *loader, t *tool) *judge {
	return &judge{loader: l, tool: t, patterns: map[string]*regexp.Regexp{}}
}

// match reports whether one of the tool's patterns matches a key, and with what scope.
func (j *judge) match(pattern, key string) (scope string, ok bool) {
	if pattern == "" {
		return "", false
	}
	if j.patterns[pattern] == nil {
		j.patterns[pattern] = regexp.MustCompile(`(?i)^(?:` + pattern + `)$`)
	}
	groups := j.patterns[pattern].FindStringSubmatch(key)
	if groups == nil {
		return "", false
	}
	return cmp.Or(groups[1:]...), true
}

func (j *judge) is(pattern string, s *setting) bool {
	_, ok := j.match(pattern, s.key)
	return ok
}

// survey finds the registries first, since a login may come before its own, or in another file.
func (j *judge) survey(sources []*source) {
	for _, src := range sources {
		for _, s := range src.settings {
			s.removed = proxyKey().MatchString(s.key) || j.is(j.tool.dropped, s)
			if !s.removed && src.trusted && j.tool.expands {
				j.expand(s)
			}
			if src.path != "" && j.is(j.tool.relative, s) && filepath.IsLocal(s.value) && s.value[0] != '~' {
				s.value = filepath.Join(filepath.Dir(src.path), s.value)
			}
			j.notePlaces(src, s)
		}
	}
	for _, r := range j.registries {
		if host := hostOf(r.url); r.source.trusted && r.url.Scheme == "https" {
			j.AuthoritiesOf[host] = append(j.AuthoritiesOf[host], j.authorities...)
			if j.tool.netrc {
				j.netrcHosts = append(j.netrcHosts, host)
			}
		}
	}
}

// clean takes the credentials out, and notes what the rest points to.
func (j *judge) clean(sources []*source) {
	for _, src := range sources {
		lost := map[string][]string{}
		for _, s := range src.settings {
			if s.removed {
				continue
			}
			if why := j.concealIn(src, s); why != "" {
				lost[why] = append(lost[why], withoutLogins(s.key))
			} else if path := j.pathIn(s); path != "" && j.is(j.tool.outputs, s) {
				s.removed = true
				j.differencef("%s is not passed, since %s could not be written; add --write %[2]s --env %[1]s", src.name, path)
			} else if path != "" && src.trusted && !j.is(j.tool.authorities, s) && !j.is(j.tool.harmless, s) {
				j.References = append(j.References, Reference{describe(src, s), path})
			}
		}
		j.reportLost(src, lost)
	}
}

// reportLost takes the keys that a source goes without, by the reason.
func (l *loader) reportLost(src *source, lost map[string][]string) {
	var parts []string
	for _, why := range slices.Sorted(maps.Keys(lost)) {
		if src.inside == "" {
			l.differencef("the credential in %s stays outside (%s); pass it with --secret %[1]s=HOST, or as it is with --env %[1]s", src.name, why)
			return
		}
		parts = append(parts, fmt.Sprintf("%s (%s)", strings.Join(lost[why], ", "), why))
	}
	if parts != nil {
		l.differencef("%s stays outside, and its copy lacks %s; give such a value to --secret NAME=HOST, or show the file with --read %[1]s",
			src.name, strings.Join(parts, ", "))
	}
}

func describe(src *source, s *setting) string {
	if src.inside == "" {
		return src.name
	}
	return withoutLogins(s.key) + " in " + src.name
}

// expand puts in the host's variables, which the tool will not have.
func (j *judge) expand(s *setting) {
	s.value = variableUse().ReplaceAllStringFunc(s.value, func(use string) string {
		parts := variableUse().FindStringSubmatch(use)
		name := parts[1]
		if _, given := j.Given[name]; given {
			return use
		} else if j.Environ[name] == "" {
			return cmp.Or(parts[2], use)
		}
		if secret.IsSensitiveName(name) {
			s.sensitive = append(s.sensitive, j.Environ[name])
		}
		return j.Environ[name]
	})
}

// notePlaces notes the registries, hosts and authorities that a setting names.
func (j *judge) notePlaces(src *source, s *setting) {
	if scope, ok := j.match(j.tool.registries, s.key); ok && !s.removed {
		for _, text := range urlInText().FindAllString(s.value, -1) {
			if u, _, _ := splitLogin(text); u != nil {
				j.registries = append(j.registries, scopedURL{normalise(scope), u, src})
				j.addRegistry(src, hostOf(u))
			}
		}
	}
	if !src.trusted {
		return
	}
	if j.is(j.tool.gitHosts, s) {
		for pattern := range strings.SplitSeq(s.value, ",") {
			if host, _, _ := strings.Cut(strings.TrimSpace(pattern), "/"); strings.Contains(host, ".") {
				j.gitHosts = append(j.gitHosts, host)
				j.addRegistry(src, host)
			}
		}
	}
	if path := j.pathIn(s); path != "" && j.is(j.tool.authorities, s) {
		j.authorities, j.Authorities = append(j.authorities, path), append(j.Authorities, path)
		if j.tool.authorityVar != "" {
			j.Env[j.tool.authorityVar] = path
		}
	}
}

func (j *judge) addRegistry(src *source, host string) {
	known := slices.ContainsFunc(j.Registries, func(r Registry) bool { return r.Host == host && r.Preset == j.tool.preset })
	if src.trusted && !known && host != "0.0.0.0" { // Maven's own settings block plain HTTP with that
		j.Registries = append(j.Registries, Registry{host, j.tool.preset, src.name})
	}
}

// pathIn returns the value of a setting if that is a path outside the project.
func (j *judge) pathIn(s *setting) string {
	path := strings.TrimPrefix(s.value, "file://")
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(j.Home, rest)
	}
	if !filepath.IsAbs(path) || strings.Contains(path, "\n") {
		return ""
	}
	return filepath.Clean(path)
}

// concealIn takes the credentials out of a setting, and returns why one has no placeholder, or "".
func (j *judge) concealIn(src *source, s *setting) (why string) {
	scope, isLogin := j.match(j.tool.logins, s.key)
	switch {
	case strings.HasPrefix(s.key, "//") && hasTokenInPath(s.key):
		why = "its address seems to hold the credential"
	case slices.Contains([]string{"", "true", "false", "0", "1"}, s.value) || isVariable(s.value):
		return ""
	case isLogin:
		s.value, why = j.concealLogin(src, s, j.urlsFor(src, scope))
	case j.is(j.tool.harmless, s) && !secret.HoldsKey(s.value):
		return ""
	case secret.IsSensitiveName(s.name) && !j.is(j.tool.registries, s):
		s.value, why = j.conceal(src, s.value, nil)
	default:
		s.value = urlInText().ReplaceAllStringFunc(s.value, func(text string) string {
			text, problem := j.concealURL(src, text)
			why = cmp.Or(why, problem)
			return text
		})
		if seemsSecret(s) {
			why = "it seems to hold a credential"
		} else if j.is(j.tool.registries, s) {
			return why // its address stays, or the tool would turn to the public registry
		}
	}
	s.removed = why != ""
	return why
}

// isVariable reports whether a value is only the use of a variable, which expand has left.
func isVariable(value string) bool {
	value = strings.TrimPrefix(value, "Bearer ")
	return variableUse().FindString(value) == value
}

// seemsSecret looks for a credential in a setting that is not meant for one.
func seemsSecret(s *setting) bool {
	rest := urlInText().ReplaceAllString(s.value, "")
	cutLogin := slices.ContainsFunc(urlWord().FindAllString(s.value, -1), func(word string) bool {
		return strings.Contains(urlInText().ReplaceAllString(word, ""), "@")
	})
	return cutLogin || secret.HoldsKey(rest) || secret.RedactCommand(rest) != rest || strings.Contains(rest, "PRIVATE KEY") ||
		isRandom(strings.Trim(rest, "=")) && !strings.ContainsAny(rest, " \n") && !strings.HasPrefix(rest, "/") && !strings.HasPrefix(rest, "~") ||
		slices.ContainsFunc(s.sensitive, func(value string) bool { return strings.Contains(s.value, value) })
}

// isRandom reports whether text has a long word of letters and digits.
func isRandom(text string) bool {
	return slices.ContainsFunc(randomWord().FindAllString(text, -1), func(word string) bool {
		return strings.ContainsAny(word, "0123456789") && strings.Trim(word, "0123456789") != ""
	})
}

// urlsFor returns the registries of a login in src.
func (j *judge) urlsFor(src *source, scope string) (urls []*url.URL) {
	if rest, ok := strings.CutPrefix(scope, "//"); ok {
		// npm leaves the scheme out. A registry on the same host tells it.
		u, _, _ := splitLogin("https://" + rest)
		for _, r := range j.registries {
			if u != nil && r.url.Host == u.Host && r.url.Scheme == "https" {
				return []*url.URL{u}
			} else if u != nil && r.url.Host == u.Host {
				urls = []*url.URL{r.url}
			}
		}
		if urls != nil {
			return urls
		}
		scope = "https://" + rest
	}
	if u, _, _ := splitLogin(scope); u != nil {
		return []*url.URL{u}
	}
	for _, r := range j.registries {
		if r.scope == normalise(scope) && (r.source.trusted || r.source == src) {
			urls = append(urls, r.url)
		}
	}
	return urls
}

// normalise lets a scope in a variable's name equal the one in a file.
func normalise(scope string) string { return strings.ToLower(separators().ReplaceAllString(scope, "")) }
