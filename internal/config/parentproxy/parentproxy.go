// Package parentproxy finds the proxy, such as a company's, through which sbx
// itself must connect. Start at [Find].
package parentproxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/hint"
)

// IgnoreHint says how to keep the host's variables from naming a parent.
const IgnoreHint = "to ignore the proxy variables, put environment = false below [parent] in config.toml"

// Parents are the proxies through which requests leave. Either both URLs are set
// or neither is.
type Parents struct {
	Plain, Secure *url.URL // for port 80, and for every other
	noProxy       string
}

// Find returns the parents that the settings or the host's variables name. An
// unusable parent is an error, never a reason to go direct.
func Find(table config.Parent, getenv func(string) string) (p Parents, err error) {
	p = Parents{table.URL, table.URL, strings.Join(table.NoProxy, ",")}
	if table.URL == nil && !table.IgnoreVariables {
		if p.Secure, err = parentFromVariable("https_proxy", getenv); err != nil {
			return p, err
		}
		if p.Plain, err = parentFromVariable("http_proxy", getenv); err != nil {
			return p, err
		}
		_, noProxy := eitherSpelling("no_proxy", getenv)
		p = Parents{cmp.Or(p.Plain, p.Secure), cmp.Or(p.Secure, p.Plain), p.noProxy + "," + noProxy}
	}
	if p.Secure == nil {
		return Parents{}, nil
	}
	if p.Plain, err = withCredentials(*p.Plain, table.Credentials, getenv); err == nil {
		p.Secure, err = withCredentials(*p.Secure, table.Credentials, getenv)
	}
	if err != nil {
		return p, fmt.Errorf("the parent proxy: %w", err)
	}
	return p, nil
}

// eitherSpelling prefers lower case, as curl and httpproxy do.
func eitherSpelling(lower string, getenv func(string) string) (name, value string) {
	if value := strings.TrimSpace(getenv(lower)); value != "" {
		return lower, value
	}
	name = strings.ToUpper(lower)
	return name, strings.TrimSpace(getenv(name))
}

func parentFromVariable(lower string, getenv func(string) string) (*url.URL, error) {
	name, value := eitherSpelling(lower, getenv)
	if value == "" {
		return nil, nil
	}
	u, err := config.ParseParentURL(value)
	if err != nil {
		return nil, hint.With(fmt.Errorf("%s: %w", name, err), hint.Of(err)+"; "+IgnoreHint)
	}
	return u, nil
}

func withCredentials(u url.URL, c config.Credentials, getenv func(string) string) (_ *url.URL, err error) {
	if c == (config.Credentials{}) {
		return &u, nil
	}
	user := cmp.Or(c.User, u.User.Username())
	if user == "" {
		return nil, hint.With(errors.New("there is a password but no user name"), `put user = "NAME" below [parent] in config.toml`)
	}
	password, _ := u.User.Password()
	if c.Password.IsSet() {
		password, err = c.Password.Read(getenv)
	}
	u.User = url.UserPassword(user, password)
	return &u, err
}

// Router returns a function that gives the parent for a target, or nil for one
// that is reached directly. Without parents, the function itself is nil.
func (p Parents) Router() func(allowlists.Target) *url.URL {
	if p.Secure == nil {
		return nil
	}
	// httpproxy is asked only about NO_PROXY. It would read a bad URL as "direct".
	ask := (&httpproxy.Config{HTTPSProxy: "http://parent.invalid", NoProxy: p.noProxy}).ProxyFunc()
	return func(t allowlists.Target) *url.URL {
		switch through, err := ask(&url.URL{Scheme: "https", Host: t.String()}); {
		case through == nil && err == nil:
			return nil
		case t.Port() == 80:
			return p.Plain
		}
		return p.Secure
	}
}

// For returns the parent for a request of sbx's own, or nil.
func (p Parents) For(u *url.URL) (*url.URL, error) {
	choose := p.Router()
	if choose == nil || u.Scheme != "https" && u.Scheme != "http" {
		return nil, nil
	}
	target, err := allowlists.ParseTargetOrURL(u.Scheme + "://" + u.Host)
	if err != nil {
		return nil, err
	}
	return choose(target), nil
}
