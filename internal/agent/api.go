package agent

import (
	"fmt"
	"net/url"
	"strings"

	"sbx/internal/hint"
)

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

// redirectAPI takes the base URL from a file that overrides the user's own.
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
