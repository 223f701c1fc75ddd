// Package github is as much of GitHub's REST API as it takes to open a pull
// request, on github.com and on GitHub Enterprise.
package github

import (
	"cmp"
	"net/url"
	"strings"
)

const publicHost = "github.com"

// A Remote is a repository on a host that may be a GitHub.
type Remote struct {
	Host        string // in lower case, with the port of its HTTPS service unless that is 443
	Owner, Name string
}

// ParseRemote reads a git remote in https, ssh or scp form. It reports false
// for anything else, such as a path, and for a path that is not OWNER/NAME.
func ParseRemote(remote string) (Remote, bool) {
	if !strings.Contains(remote, "://") {
		host, path, ok := strings.Cut(remote, ":")
		if !ok || strings.Contains(host, "/") {
			return Remote{}, false
		}
		remote = "ssh://" + host + "/" + strings.TrimPrefix(path, "/")
	}
	u, err := url.Parse(remote)
	if err != nil || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "" {
		return Remote{}, false
	}
	var host string
	switch u.Scheme {
	case "https":
		host = u.Host
	case "http", "ssh", "git+ssh", "git": // their ports say nothing of HTTPS
		host = u.Hostname()
	default:
		return Remote{}, false
	}
	return Remote{Host: canonicalHost(host)}.at(strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git"))
}

// at returns the repository OWNER/NAME on r's host.
func (r Remote) at(fullName string) (Remote, bool) {
	r.Owner, r.Name, _ = strings.Cut(fullName, "/")
	return r, isName(r.Owner) && isName(r.Name)
}

func isName(s string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	return s != "" && s != "." && s != ".." && strings.Trim(s, allowed) == ""
}

func canonicalHost(host string) string {
	host = strings.TrimSuffix(strings.ToLower(host), ":443")
	if host == "www."+publicHost || host == "ssh."+publicHost {
		return publicHost
	}
	return host
}

// OnHost reports whether r is on the host that the user named, by default
// github.com, and returns it with that host's port. A remote's URL alone gets
// no token: a sandbox may have written it.
func (r Remote) OnHost(named string) (_ Remote, ok bool) {
	named = canonicalHost(strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(named), "https://"), "/"))
	named = cmp.Or(named, publicHost)
	if name, _, _ := strings.Cut(named, ":"); r.Host == name {
		r.Host = named // an ssh remote does not know the port
	}
	return r, r.Host == named
}

func (r Remote) String() string { return r.Host + "/" + r.Owner + "/" + r.Name }

// GitURL is where git pushes with a token, whatever form the remote had.
func (r Remote) GitURL() string { return "https://" + r.String() + ".git" }

// CompareURL is the page on which a person opens a pull request.
func (r Remote) CompareURL(base, head string) string {
	return "https://" + r.String() + "/compare/" + escapeRef(base) + "..." + escapeRef(head) + "?expand=1"
}

// api is the repository's address in the REST API.
func (r Remote) api() string {
	root := r.Host + "/api/v3"
	if r.Host == publicHost || strings.HasSuffix(r.Host, ".ghe.com") {
		root = "api." + r.Host
	}
	return "https://" + root + "/repos/" + r.Owner + "/" + r.Name
}

func escapeRef(name string) string { return strings.ReplaceAll(url.PathEscape(name), "%2F", "/") }
