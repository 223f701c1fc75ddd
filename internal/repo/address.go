package repo

import (
	"cmp"
	"errors"
	"net/netip"
	"net/url"
	"strings"
	"unicode"

	"sbx/internal/hint"
)

// minToken is the length from which a user name without a password is taken
// for a token, as in https://TOKEN@github.com/.
const minToken = 24

// An address is a repository's URL, with its credentials held separately.
type address struct {
	url            string
	scheme, host   string // host has the port
	user, password string // for HTTP
}

// isURL follows git: a colon before any slash makes one.
func isURL(where string) bool {
	before, _, found := strings.Cut(where, ":")
	return found && !strings.Contains(before, "/")
}

// parseAddress keeps where out of its errors, since it may hold a password.
func parseAddress(where string) (address, error) {
	bad := hint.With(errors.New("the repository's URL is not one that sbx can use"),
		"write https://HOST/PATH, ssh://HOST/PATH, USER@HOST:PATH or file:///PATH, with special characters in a password percent-encoded")
	before, after, _ := strings.Cut(where, ":")
	switch {
	case where == "", where[0] == '-', strings.ContainsFunc(where, unicode.IsControl):
		return address{}, bad
	case !isURL(where):
		return address{url: where, scheme: "file"}, nil
	case !strings.HasPrefix(after, "//"): // as for scp; a second colon would name a helper program
		first, _, _ := strings.Cut(after, "/")
		if before == "" || after == "" || after[0] == '-' || after[0] == ':' && !strings.Contains(before, "[") ||
			strings.Contains(before, "@-") || strings.Contains(first, "@") {
			return address{}, bad
		}
		return address{url: where, scheme: "ssh"}, nil
	case before == "file":
		return address{url: where, scheme: "file"}, nil
	}
	u, err := url.Parse(where)
	if err != nil || u.Host == "" || u.Host[0] == '-' || u.RawQuery != "" || u.Fragment != "" ||
		u.User == nil && strings.Contains(u.Host, ":") && strings.Contains(u.Path, "@") { // a password with a slash
		return address{}, bad
	}
	a := address{scheme: u.Scheme, host: strings.ToLower(u.Host)}
	switch u.Scheme {
	case "https", "http":
		a.user = u.User.Username()
		a.password, _ = u.User.Password()
		u.User = nil
	case "ssh":
		if u.User != nil {
			u.User = url.User(u.User.Username())
		}
	default:
		return address{}, bad
	}
	if strings.HasPrefix(u.User.Username(), "-") || strings.ContainsFunc(a.user+a.password, unicode.IsControl) {
		return address{}, bad
	}
	a.url = u.String()
	return a, nil
}

func (a address) withToken(token string) address {
	a.user, a.password = "x-access-token", token
	return a
}

// isCleartext reports whether credentials would cross a network unencrypted.
func (a address) isCleartext() bool {
	name := (&url.URL{Host: a.host}).Hostname()
	ip, _ := netip.ParseAddr(name)
	return a.scheme == "http" && name != "localhost" && !ip.IsLoopback()
}

// command returns a git command that logs in at a. The credentials are in its
// environment only. Unlike a header, a credential helper is bound to its host,
// so a redirect does not take them along.
func (a address) command(args ...string) command {
	c := command{args: args}
	if a.user == "" && a.password == "" || !strings.HasPrefix(a.scheme, "http") {
		return c
	}
	key := "credential." + a.scheme + "://" + a.host
	c.env = []string{"SBX_GIT_USER=" + a.user, "SBX_GIT_PASSWORD=" + a.password}
	const helper = `!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' "$SBX_GIT_USER" "$SBX_GIT_PASSWORD"; }; f`
	// The empty value drops the user's helpers, which would store the password.
	c.settings = []setting{{"credential.helper", ""}, {key + ".helper", helper}}
	c.secrets = []string{cmp.Or(a.password, a.user)}
	if a.password == "" && len(a.user) < minToken { // a plain name, whose password the user's helpers may know
		c.settings, c.secrets = []setting{{key + ".username", a.user}}, nil
	}
	return c
}
