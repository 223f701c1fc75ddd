package git

import (
	"slices"
	"strings"
)

// preferredSections hold no credential, but for what a command in an alias may spell out.
var preferredSections = strings.Fields(`advice alias blame branch checkout clean color column diff fetch grep log push rebase rerere safe stash status tag`)

// outsideNames are the settings in those that sign, or name a program or a file.
var outsideNames = strings.Fields(`gpgsign forcesignannotated showsignature pushoption external command textconv orderfile ignorerevsfile tool guitool`)

// PassPreferences adds the settings that decide how git behaves: aliases, output,
// hooks and the rewriting of URLs. One to ssh needs the user's ssh agent, and
// without that would turn a URL that works into one that cannot. It reports which kinds
// of rewriting it has left out.
func (id *Identity) PassPreferences(sshAgent bool) (withLogin, toSSH bool) {
	for _, s := range id.all {
		section, subsection, name := splitKey(s.key)
		switch {
		case passes(s.key):
			continue
		case section == "url":
			web := strings.HasPrefix(subsection, "https://") || strings.HasPrefix(subsection, "http://")
			if hasLogin(subsection) || hasLogin(s.value) {
				withLogin = true
				continue
			} else if !web && !sshAgent {
				toSSH = true
				continue
			}
		case !slices.Contains(preferredSections, section), slices.Contains(outsideNames, name) && section != "alias":
			continue
		case section != "alias" && hasLogin(s.value):
			continue
		}
		id.others = append(id.others, s)
	}
	if id.HooksDir != "" {
		id.others = append(id.others, setting{"core.hookspath", id.HooksDir})
	}
	return withLogin, toSSH
}

// hasLogin reports whether a URL has a query, or any user but ssh's usual one.
func hasLogin(url string) bool {
	return strings.ContainsAny(strings.TrimPrefix(strings.TrimPrefix(url, "ssh://"), "git@"), "@?")
}

// Signing is how the user signs commits and tags.
type Signing struct {
	On, WithSSH bool
	Key         string   // an ID, a public key, or the full path of a file
	Settings    []string // all of it, as KEY=VALUE
}

func (u User) signing(settings []setting) Signing {
	s := Signing{
		On:      isTrue(last(settings, "commit.gpgsign")) || isTrue(last(settings, "tag.gpgsign")),
		WithSSH: last(settings, "gpg.format") == "ssh",
		Key:     last(settings, "user.signingkey"),
	}
	if strings.HasPrefix(s.Key, "~/") {
		s.Key = absolute(s.Key, "", u.Home)
	}
	for _, key := range []string{"commit.gpgsign", "tag.gpgsign", "gpg.format", "user.signingkey"} {
		if value := last(settings, key); value != "" {
			s.Settings = append(s.Settings, key+"="+value)
		}
	}
	return s
}
