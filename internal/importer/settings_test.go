package importer

import (
	"fmt"
	"testing"
)

func TestADenyOfEveryHostNarrowsTheAllows(t *testing.T) {
	const form = `{"network": {"allowedDomains": ["a.test", "a.test:443", "b.test:22", "c.test:*"], "allowCategories": ["vcs"], "deniedDomains": [%s]}}`
	for _, c := range []struct{ denied, want, noted string }{
		{`"*:22"`, "@vcs a.test a.test:443 c.test", `skipped "b.test:22"`},
		{`"*:80"`, "a.test:443 b.test:22 c.test:443", "skipped @vcs"},
		{`"*:443"`, "a.test:80 b.test:22 c.test:80", `"a.test" is narrowed to "a.test:80"`},
		{`"*:80", "*:443"`, "b.test:22", "another rule of yours may"},
		{`"*", "d.test"`, "!d.test", "covers every host"},
		{`"*"`, nothing, "covers every host"},
	} {
		expect(t, fmt.Sprintf(form, c.denied), Options{}, c.want, c.noted)
	}
}

func TestSettings(t *testing.T) {
	const sandbox = `{"sandbox": {"network": {"allowedDomains": ["a.test"]}}, "permissions": {"allow": ["WebFetch(domain:b.test)"], "deny": [%q]}}`
	for _, c := range []struct{ text, want, noted string }{
		{`{"allowedDomains": ["a.test"], "deniedDomains": ["b.test"]}`, "!b.test a.test", ""},
		{`{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": ["~/x"]}}`, nothing, "no rule"},
		{`{"network": {"allowedDomains": ["a.test"], "deniedDomainReasons": {"b.test": "no"}}, "mandatoryDenySearchDepth": 5}`, "a.test", "deniedDomainReasons"},
		{`{"network": {"deniedResolvedAddresses": ["203.0.113.9/24", "2001:db8::1"]}}`, "!2001:db8::1 !203.0.113.0/24", ""},
		{`{"network": {"allowedDomains": ["[2001:db8::1]", "*.co.uk"], "deniedDomains": ["[2001:db8::2]:22"]}}`, "![2001:db8::2]:22 2001:db8::1", "*.co.uk"},
		{`{"model": "any", "hooks": {}}`, nothing, "no rule"},
		{fmt.Sprintf(sandbox, "WebFetch(domain:*)"), nothing, "covers every host"},
		{fmt.Sprintf(sandbox, "WebFetch"), "a.test", "whole WebFetch tool"},
		{fmt.Sprintf(sandbox, "Web*"), "a.test", "whole WebFetch tool"},
		{fmt.Sprintf(sandbox, "mcp__*"), "a.test b.test", ""},
		{fmt.Sprintf(sandbox, "WebFetch(domain:a.*)"), "", `line 1: cannot import a deny: "a.*"`},
	} {
		expect(t, c.text, Options{}, c.want, c.noted)
	}
}
