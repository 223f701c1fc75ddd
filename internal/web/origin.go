package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"sbx/internal/hint"
)

// contentPolicy lets the page load only its own files, and makes the browser
// refuse every way of turning a string into markup or script.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// refuseOtherSites keeps other sites, which the user's browser also visits, away from next.
func (s *Server) refuseOtherSites(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Frame-Options", "DENY")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		switch {
		case !s.knownHost(r.Host):
			sendError(w, forbidden(hint.With(fmt.Errorf("this server does not go by the name %q", r.Host), "if that is its address, give it to sbx serve with --url")))
		case !s.ownOrigin(r) || !ownSite(r):
			sendError(w, forbidden(hint.With(errors.New("the request comes from another site"), "behind a proxy, give the page's address to sbx serve with --url")))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// knownHost stops DNS rebinding, which needs a name that another controls. An
// address cannot be rebound, and the port is free so that tunnels work.
func (s *Server) knownHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	if _, err := netip.ParseAddr(name); err == nil {
		return true
	}
	return strings.EqualFold(name, "localhost") || s.URL != nil && strings.EqualFold(name, s.URL.Hostname())
}

// ownOrigin compares the port too: a sandbox may publish on the next one.
func (s *Server) ownOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	switch {
	case origin == "", s.URL != nil && origin == s.URL.String():
		return true
	case s.URL != nil && strings.EqualFold(r.Host, s.URL.Host):
		return false // behind a proxy, only URL knows the scheme
	case r.TLS != nil:
		return strings.EqualFold(origin, "https://"+r.Host)
	}
	return strings.EqualFold(origin, "http://"+r.Host)
}

// ownSite lets another site do one thing: link to the page, as a notification does.
func ownSite(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "", "none", "same-origin":
		return true
	}
	return r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Mode") == "navigate"
}
