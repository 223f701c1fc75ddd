package allowlists

import (
	"strings"
	"testing"
)

func TestAdvise(t *testing.T) {
	s := setOf(`allow = ["a.test", "*.b.test", "www.c.test", { host = "old.test", expires = 2030-01-06T22:00:00Z },
		{ host = "brief.test", expires = 2031-01-07T00:00:00Z }, { host = "corp.test", private = true }]
		deny = ["*.x.test"]`)
	for _, c := range []struct {
		host   string
		reason Reason
		list   string
		want   Advice
	}{
		{"new.test:80", ReasonUnlisted, "default", Advice{Command: "sbx allow add new.test"}},
		{"[2001:db8::1]:22", ReasonUnlisted, "work", Advice{Command: "sbx allow add '[2001:db8::1]:22' --list work"}},
		{"pypi.org", ReasonUnlisted, "", Advice{Command: "sbx allow add pypi.org", Preset: "pypi"}},
		{"www.a.test", ReasonUnlisted, "", Advice{Command: "sbx allow add www.a.test", Note: `"a.test" is allowed, but does not cover names below it`}},
		{"a.test:22", ReasonUnlisted, "", Advice{Command: "sbx allow add a.test:22", Note: "does not cover port 22"}},
		{"b.test", ReasonUnlisted, "", Advice{Command: "sbx allow add b.test", Note: `does not cover "b.test" itself`}},
		{"c.test", ReasonUnlisted, "", Advice{Command: "sbx allow add c.test", Note: `"www.c.test" is allowed`}},
		{"old.test", ReasonExpired, "", Advice{Command: "sbx allow add old.test", Note: "(default.toml:1) expired 2h ago"}},
		{"a.x.test", ReasonDenied, "", Advice{Note: "(default.toml:3) beats every allow rule; lift it with `sbx deny remove '*.x.test'`"}},
		{"a.x.test", ReasonServerName, "", Advice{Note: "beats every allow rule"}},
		{"new.test", ReasonServerName, "", Advice{Command: "sbx allow add new.test", Note: "TLS handshake"}},
		{"a.test", ReasonDenied, "", Advice{Note: "the address that it resolved to"}},
		{"a.test", ReasonUnlisted, "", Advice{Note: "allowed now"}},
		{"a.test", ReasonPrivateAddress, "", Advice{Command: "sbx allow add a.test --private", Note: "private address"}},
		{"brief.test", ReasonPrivateAddress, "", Advice{Command: "sbx allow add brief.test --private --until 2031-01-07T00:00:00Z", Note: "private"}},
		{"corp.test", ReasonPrivateAddress, "", Advice{Note: "link-local"}},
	} {
		got := s.Advise(target(c.host), c.reason, c.list, epoch)
		if got.Command != c.want.Command || got.Preset != c.want.Preset || !strings.Contains(got.Note, c.want.Note) || (got.Note == "") != (c.want.Note == "") {
			t.Errorf("%s, %s:\n got %+v\nwant %+v", c.host, c.reason, got, c.want)
		}
	}
}

func TestAdviseDoesNotCallAnUncheckableRequestAllowed(t *testing.T) {
	for _, reason := range []Reason{ReasonHostHeader, ReasonServerName} {
		got := setOf(`allow = ["a.test"]`).Advise(target("a.test"), reason, "", epoch)
		if got.Command != "" || strings.Contains(got.Note, "allowed now") || !strings.Contains(got.Note, "cannot be checked") {
			t.Errorf("%s: got %+v", reason, got)
		}
	}
}
