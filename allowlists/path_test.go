package allowlists

import (
	"net/url"
	"path"
	"strings"
	"testing"
)

var normalPaths = map[string]string{
	"":                    "/",
	"/a/..":               "/",
	"//a///b/":            "/a/b/",
	"/a/./b/../c":         "/a/c",
	"/a/b/%2e%2E":         "/a/",
	"/%61%2d%7e":          "/a-~",
	"/a?b=/../c":          "/a",
	"/@scope%2fname":      "/@scope%2Fname",
	"/%40a;v=1/%2a*":      "/%40a;v=1/%2A*",
	"/é \"":               "/%C3%A9%20%22",
	"/100%25/a...b/.well": "/100%25/a...b/.well",
}

var ambiguousPaths = []string{
	"a", "*", "/..", "/a/../..", "/%2e%2e/a", `/a\b`, "/a%5cb", "/a%252e", "/a%25%32%65", "/%25u002e", "/a%00", "/a\n", "/a%7f",
	"/a%", "/a%2", "/a%zz", "/a/..;/b", "/a/.;x/b", "/a/%2e%2e%3b/b", "/a/..%2fb", "/a%2f..", "/a/..%20/b", "/a/..%3f", "/%c0%ae", "/a#b",
}

func TestParsePath(t *testing.T) {
	for raw, want := range normalPaths {
		if got, err := ParsePath(raw); err != nil || got.String() != want {
			t.Errorf("%q: got %q, %v, want %q", raw, got, err, want)
		}
	}
	for _, raw := range ambiguousPaths {
		if got, err := ParsePath(raw); err == nil {
			t.Errorf("%q was read as %q", raw, got)
		}
	}
	for _, filler := range []string{"aa", " "} {
		_, err := ParsePath("/" + strings.Repeat(filler, maxPath/2))
		wantError(t, err, "longer than the limit")
	}
}

func FuzzParsePath(f *testing.F) {
	for raw := range normalPaths {
		f.Add(raw)
	}
	for _, raw := range ambiguousPaths {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		p, err := ParsePath(raw)
		if err != nil {
			return
		}
		if again, err := ParsePath(p.String()); err != nil || again != p {
			t.Fatalf("%q reads back as %q, %v", p, again, err)
		}
		u, err := url.ParseRequestURI(p.String())
		if err != nil || u.RequestURI() != p.String() {
			t.Fatalf("%q would be sent as %v, %v", p, u, err)
		}
		for _, read := range readings {
			if meant := read(p.decoded()); meant != "/" && path.Clean(meant) != strings.TrimSuffix(meant, "/") {
				t.Fatalf("%q can be read as %q, which is not clean", p, meant)
			}
		}
		// Advice must allow the very request that it is about.
		if q, err := ParseRequests(nil, []string{strings.ReplaceAll(p.String(), "*", "%2A")}); err == nil {
			r := allow("a.test")
			r.Requests = q
			if !NewSet([]Rule{r}).Decide(Query{Target: target("a.test"), Time: epoch, Request: &Request{Method: "GET", Path: p}}).Allowed() {
				t.Fatalf("%q does not allow %q", q, p)
			}
		}
	})
}
