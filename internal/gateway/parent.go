package gateway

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
	"sbx/proxy"
)

const ignoreVariables = "to ignore the proxy variables, put environment = false below [parent] in config.toml"

// NewServer returns a proxy that goes through the parent which the settings or
// the host's variables name. An unusable parent is an error, never a reason to
// go direct.
func NewServer(settings *config.Config, getenv func(string) string) (*proxy.Server, error) {
	p, err := findParents(settings.Parent, getenv)
	if err != nil {
		return nil, err
	}
	return p.server(getenv), nil
}

// parents are the ways out. Either both URLs are set or neither is.
type parents struct {
	plain, secure *url.URL // for port 80, and for every other
	noProxy       string
}

func findParents(table config.Parent, getenv func(string) string) (p parents, err error) {
	p = parents{table.URL, table.URL, strings.Join(table.NoProxy, ",")}
	if table.URL == nil && !table.IgnoreVariables {
		if p.secure, err = parentFromVariable("https_proxy", getenv); err != nil {
			return p, err
		}
		if p.plain, err = parentFromVariable("http_proxy", getenv); err != nil {
			return p, err
		}
		_, noProxy := eitherSpelling("no_proxy", getenv)
		p = parents{cmp.Or(p.plain, p.secure), cmp.Or(p.secure, p.plain), p.noProxy + "," + noProxy}
	}
	if p.secure == nil {
		return parents{}, nil
	}
	if p.plain, err = withCredentials(*p.plain, table.Credentials, getenv); err == nil {
		p.secure, err = withCredentials(*p.secure, table.Credentials, getenv)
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
		return nil, hint.With(fmt.Errorf("%s: %w", name, err), hint.Of(err)+"; "+ignoreVariables)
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

func (p parents) server(getenv func(string) string) *proxy.Server {
	server := &proxy.Server{RootCAs: hostRoots(getenv)}
	if p.secure == nil {
		return server
	}
	// httpproxy is asked only about NO_PROXY. It would read a bad URL as "direct".
	ask := (&httpproxy.Config{HTTPSProxy: "http://parent.invalid", NoProxy: p.noProxy}).ProxyFunc()
	server.Parent = func(t allowlists.Target) *url.URL {
		switch through, err := ask(&url.URL{Scheme: "https", Host: t.String()}); {
		case through == nil && err == nil:
			return nil
		case t.Port() == 80:
			return p.plain
		}
		return p.secure
	}
	return server
}
