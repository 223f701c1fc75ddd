package web

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestOtherSitesAreRefused(t *testing.T) {
	const public = "https://box.example.test"
	r := newFixture(t)
	var err error
	if r.Server.URL, err = ParseURL(public); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, host, origin, site string
		want                     int
	}{
		{"a program", "127.0.0.1:7878", "", "", 200},
		{"the page", "127.0.0.1:7878", testOrigin, "same-origin", 200},
		{"through a tunnel", "localhost:9000", "http://localhost:9000", "same-origin", 200},
		{"IPv6", "[::1]:7878", "http://[::1]:7878", "same-origin", 200},
		{"a proxy that keeps the host", "box.example.test", public, "same-origin", 200},
		{"a proxy that rewrites the host", "127.0.0.1:7878", public, "same-origin", 200},
		{"a rebound name", "evil.test:7878", "http://evil.test:7878", "same-origin", 403},
		{"a name that starts like ours", "box.example.test.evil.test", "", "", 403},
		{"a name below localhost", "evil.localhost:7878", "", "", 403},
		{"no host", "", "", "", 403},
		{"another origin", "127.0.0.1:7878", "https://evil.test", "", 403},
		{"a page published on the next port", "127.0.0.1:7878", "http://127.0.0.1:7879", "", 403},
		{"the same, behind the proxy", "box.example.test", public + ":8443", "", 403},
		{"the public name without TLS", "box.example.test", "http://box.example.test", "", 403},
		{"a sandboxed frame", "127.0.0.1:7878", "null", "", 403},
		{"cross-site", "127.0.0.1:7878", "", "cross-site", 403},
		{"same-site", "127.0.0.1:7878", "", "same-site", 403},
	} {
		r.token = r.newToken("full")
		req := r.request("POST", "/logout", "")
		req.Host = c.host
		req.Header.Set("Origin", c.origin)
		req.Header.Set("Sec-Fetch-Site", c.site)
		if w := r.do(req); w.Code != c.want {
			t.Errorf("%s: %d %s, want %d", c.name, w.Code, w.Body, c.want)
		}
	}
}

func TestAnotherSiteMayOnlyLinkToThePage(t *testing.T) {
	r := newFixture(t)
	for _, c := range []struct {
		path, mode string
		want       int
	}{{"/", "navigate", 200}, {"/", "no-cors", 403}, {"/app.js", "no-cors", 403}, {"/api/v1/health", "navigate", 403}} {
		req := httptest.NewRequest(http.MethodGet, testOrigin+c.path, nil)
		req.Header.Set("Sec-Fetch-Site", "cross-site")
		req.Header.Set("Sec-Fetch-Mode", c.mode)
		if w := r.do(req); w.Code != c.want {
			t.Errorf("%s by %s: %d, want %d", c.path, c.mode, w.Code, c.want)
		}
	}
}

func TestEveryReplyCarriesThePolicy(t *testing.T) {
	r := newFixture(t)
	for _, target := range []string{testOrigin + "/", testOrigin + "/missing", testOrigin + "/api/v1/health", "http://evil.test/"} {
		h := r.do(httptest.NewRequest(http.MethodGet, target, nil)).Header()
		for _, want := range [][2]string{
			{"Content-Security-Policy", "default-src 'none'"},
			{"Content-Security-Policy", "script-src 'self';"},
			{"Content-Security-Policy", "frame-ancestors 'none'"},
			{"Content-Security-Policy", "require-trusted-types-for 'script'"},
			{"X-Content-Type-Options", "nosniff"},
			{"Cache-Control", "no-store"},
			{"Referrer-Policy", "no-referrer"},
		} {
			if !strings.Contains(h.Get(want[0]), want[1]) {
				t.Errorf("%s: %s is %q, want %q in it", target, want[0], h.Get(want[0]), want[1])
			}
		}
		if strings.Contains(h.Get("Content-Security-Policy"), "unsafe") || h.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%s: the headers are too lax: %v", target, h)
		}
	}
}

func TestStaticFilesHaveTypesAndDirectoriesAreNotListed(t *testing.T) {
	r := newFixture(t)
	files, _ := fs.Glob(staticFiles, "static/*")
	if len(files) == 0 {
		t.Fatal("nothing is embedded")
	}
	for _, file := range files {
		w := r.do(httptest.NewRequest(http.MethodGet, testOrigin+strings.TrimPrefix(file, "static"), nil))
		if kind := w.Header().Get("Content-Type"); w.Code != http.StatusOK || kind == "application/octet-stream" {
			t.Errorf("%s: %d, of type %s", file, w.Code, kind)
		}
	}
	for _, path := range []string{"/static/", "/%2e", "/%2e%2e/web.go", "/api/v2/health"} {
		if w := r.do(httptest.NewRequest(http.MethodGet, testOrigin+path, nil)); w.Code != http.StatusNotFound {
			t.Errorf("%s: %d, want 404", path, w.Code)
		}
	}
}

func TestParseURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://Box.test/":     "https://box.test",
		"https://box.test:443":  "https://box.test",
		"https://box.test:8443": "https://box.test:8443",
		"http://[::1]:80":       "http://[::1]",
		"":                      "",
		"box.test":              "",
		"ftp://box.test":        "",
		"https://box.test/sbx":  "",
		"https://u:p@box.test":  "",
	} {
		got := ""
		if u, err := ParseURL(text); err == nil {
			got = u.String()
		}
		if got != want {
			t.Errorf("ParseURL(%q) = %q, want %q", text, got, want)
		}
	}
}
