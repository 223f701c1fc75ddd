package config

import (
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"

	"sbx/allowlists"
	"sbx/internal/hint"
)

// Parent is the table [parent]: the proxy that sbx itself must go through.
type Parent struct {
	URL             *url.URL // nil if the host's variables decide
	NoProxy         []string // entries as in NO_PROXY
	IgnoreVariables bool
	Credentials     // they replace those of the URL
}

func (p *Parent) settings(dir string) []setting {
	return append([]setting{
		{"url", One, assign(&p.URL, ParseParentURL)},
		{"no-proxy", Many, appendText(&p.NoProxy)},
		{"environment", Switch, func(value string) error {
			on, err := parseSwitch(value)
			p.IgnoreVariables = !on
			return err
		}},
	}, p.Credentials.settings(dir)...)
}

// ParseParentURL reads "http://host:3128", "https://host" or "host:3128", with
// "user:password@" before the host or not. The result always has a port. The
// error quotes nothing: in a text that does not parse, any part may be the password.
func ParseParentURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	scheme, rest, hasScheme := strings.Cut(text, "://")
	var defaultPort uint16
	switch scheme = strings.ToLower(scheme); {
	case !hasScheme:
		scheme, rest = "http", text
	case scheme == "http":
		defaultPort = 80
	case scheme == "https":
		defaultPort = 443
	case strings.HasPrefix(scheme, "socks"):
		return nil, hint.With(errors.New("sbx cannot use a SOCKS proxy as its parent"), "name an HTTP proxy, as in http://HOST:PORT")
	default:
		return nil, notAProxy()
	}
	u, err := url.Parse(scheme + "://" + strings.TrimSuffix(rest, "/"))
	if err != nil || strings.ContainsAny(strings.TrimSuffix(rest, "/"), "/?#") {
		return nil, notAProxy()
	}
	target, err := allowlists.ParseTarget(u.Host, defaultPort)
	if err != nil {
		return nil, notAProxy()
	}
	return &url.URL{Scheme: scheme, User: u.User, Host: net.JoinHostPort(target.Host(), strconv.Itoa(int(target.Port())))}, nil
}

func notAProxy() error {
	return hint.With(errors.New("the value is not the address of an HTTP proxy"),
		"write http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with a password's punctuation percent-encoded")
}
