package toolconfig

import (
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/text/lazy"
)

// loadNetrc passes the logins of ~/.netrc that are for registries. The others may be for anything.
func (l *loader) loadNetrc() {
	if len(l.netrcHosts)+len(l.gitHosts) == 0 || l.Given["NETRC"] != "" {
		return
	}
	src := l.readFile(locate(l.Home, l.Environ, ".netrc", "$NETRC"), filepath.Join(l.Home, ".netrc"), netrc)
	if src == nil || src.shown {
		return
	}
	lost := map[string][]string{}
	for _, s := range src.settings {
		j := newJudge(l, nil)
		var urls []*url.URL
		for _, host := range l.netrcHosts {
			if u := (&url.URL{Scheme: "https", Host: host}); strings.EqualFold(u.Hostname(), s.key) || strings.EqualFold(host, s.key) {
				urls = append(urls, u)
			}
		}
		if urls == nil {
			l.reportGitLogin(src, s.key)
		} else if user, password, why := j.concealPair(src, s.name, s.value, urls); why != "" {
			lost[why] = append(lost[why], s.key)
		} else {
			l.Netrc = fmt.Appendf(l.Netrc, "machine %s login %s password %s\n", s.key, user, password)
		}
	}
	l.reportLost(src, lost)
}

// reportGitLogin names a login that is for a whole account on a forge, and so is not passed unasked.
func (l *loader) reportGitLogin(src *source, host string) {
	for _, pattern := range l.gitHosts {
		if matched, _ := path.Match(pattern, host); matched {
			l.differencef("your login for %s in %s stays outside; for private Go modules, give its token to --secret NAME=%[1]s", host, src.name)
			return
		}
	}
}

var (
	netrcMacro = lazy.Regexp(`(?ms)^\s*macdef\s.*?(?:\n\n|\z)`)
	netrcWord  = lazy.Regexp(`(?m)^\s*#.*|"(?:[^"\\\n]|\\.)*"|\S+`)
)

// netrc gives a setting for each machine, with the login as its name and the password as its value.
func netrc(text string) (settings []*setting, _ func() ([]byte, error), _ error) {
	entry, keyword := &setting{}, ""
	for _, word := range netrcWord().FindAllString(netrcMacro().ReplaceAllString(text, ""), -1) {
		if plain, err := strconv.Unquote(word); err == nil && word[0] == '"' {
			word = plain
		}
		switch keyword {
		case "machine":
			entry = &setting{key: word}
			settings = append(settings, entry)
		case "login":
			entry.name = word
		case "password":
			entry.value = word
		case "account":
		default:
			if keyword = word; word == "default" {
				entry = &setting{}
			}
			continue
		}
		keyword = ""
	}
	return slices.DeleteFunc(settings, func(s *setting) bool { return s.name == "" || s.value == "" }), nil, nil
}
