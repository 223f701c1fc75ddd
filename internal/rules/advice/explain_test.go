package advice

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func query(target string) allowlists.Query {
	return allowlists.Query{Target: must(allowlists.ParseTargetOrURL(target)), Time: time.Date(2030, 1, 7, 0, 0, 0, 0, time.UTC)}
}

// setOf reads the text of a default list.
func setOf(t *testing.T, text string) *allowlists.Set {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "default.toml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return must(allowlists.Load(allowlists.Source{Dir: dir, Lists: []string{"default"}}))
}

var usual = NamedList("default", false)

func TestExplain(t *testing.T) {
	s := setOf(t, `allow = ["a.test", "*.b.test", "www.c.test", { host = "old.test", expires = 2030-01-06T22:00:00Z },
		{ host = "brief.test", expires = 2031-01-07T00:00:00Z }, { host = "corp.test", private = true }]
		deny = ["*.x.test"]`)
	for _, c := range []struct {
		host   string
		reason allowlists.Reason
		list   string
		want   Explanation
	}{
		{"new.test:80", allowlists.ReasonUnlisted, "default", Explanation{Command: "sbx allow add new.test"}},
		{"[2001:db8::1]:22", allowlists.ReasonUnlisted, "work", Explanation{Command: "sbx allow add '[2001:db8::1]:22' --list work"}},
		{"pypi.org", allowlists.ReasonUnlisted, "", Explanation{Command: "sbx allow add pypi.org", Preset: "pypi"}},
		{"www.a.test", allowlists.ReasonUnlisted, "", Explanation{Command: "sbx allow add www.a.test", Note: `"a.test" is allowed, but does not cover names below it`}},
		{"a.test:22", allowlists.ReasonUnlisted, "", Explanation{Command: "sbx allow add a.test:22", Note: "does not cover port 22"}},
		{"b.test", allowlists.ReasonUnlisted, "", Explanation{Command: "sbx allow add b.test", Note: `does not cover "b.test" itself`}},
		{"c.test", allowlists.ReasonUnlisted, "", Explanation{Command: "sbx allow add c.test", Note: `"www.c.test" is allowed`}},
		{"old.test", allowlists.ReasonExpired, "", Explanation{Command: "sbx allow add old.test", Note: "(default.toml:1) expired 2h ago"}},
		{"a.x.test", allowlists.ReasonDenied, "", Explanation{Note: "(default.toml:3) beats every allow rule; lift it with `sbx deny remove '*.x.test' --list default`"}},
		{"a.x.test", allowlists.ReasonServerName, "", Explanation{Note: "beats every allow rule"}},
		{"new.test", allowlists.ReasonServerName, "", Explanation{Command: "sbx allow add new.test", Note: "TLS handshake"}},
		{"a.test", allowlists.ReasonDenied, "", Explanation{Note: "the address that it resolved to"}},
		{"a.test", allowlists.ReasonUnlisted, "", Explanation{Note: "allowed now"}},
		{"a.test", allowlists.ReasonPrivateAddress, "", Explanation{Command: "sbx allow add a.test --private", Note: "private address"}},
		{"brief.test", allowlists.ReasonPrivateAddress, "", Explanation{Command: "sbx allow add brief.test --private --until 2031-01-07T00:00:00Z", Note: "private"}},
		{"corp.test", allowlists.ReasonPrivateAddress, "", Explanation{Note: "link-local"}},
	} {
		got := Explain(s, query(c.host), c.reason, NamedList(cmp.Or(c.list, "default"), false))
		if got.Command != c.want.Command || got.Preset != c.want.Preset || !strings.Contains(got.Note, c.want.Note) || (got.Note == "") != (c.want.Note == "") {
			t.Errorf("%s, %s:\n got %+v\nwant %+v", c.host, c.reason, got, c.want)
		}
	}
}

func TestNearMissIsNamedDespiteADenyOnAnotherPort(t *testing.T) {
	s := setOf(t, "allow = ['*.a.test']\ndeny = ['*.a.test:80']")
	if got := Explain(s, query("a.test:22"), allowlists.ReasonUnlisted, usual); !strings.Contains(got.Note, `does not cover "a.test" itself`) {
		t.Errorf("got %+v", got)
	}
}

func TestExplainDoesNotCallAnUncheckableRequestAllowed(t *testing.T) {
	for _, reason := range []allowlists.Reason{allowlists.ReasonHostHeader, allowlists.ReasonServerName} {
		got := Explain(setOf(t, `allow = ["a.test"]`), query("a.test"), reason, usual)
		if got.Command != "" || strings.Contains(got.Note, "allowed now") || !strings.Contains(got.Note, "cannot be checked") {
			t.Errorf("%s: got %+v", reason, got)
		}
	}
}

func TestExplainRequest(t *testing.T) {
	s := setOf(t, `allow = [{ host = "a.test", methods = ["GET"] }, { host = "old.test", methods = ["GET"], expires = 2020-01-01 }]
		deny = [{ host = "a.test", paths = ["/x/*"] }]`)
	for text, want := range map[string]string{
		"POST a.test/up":          "sbx allow add a.test --methods POST --paths /up",
		"POST a.test/*":           "sbx allow add a.test --methods POST --paths /%2A",
		"POST a.test/a,/b;$(c)":   "sbx allow add a.test --methods POST --paths '/a%2C/b;$(c)'",
		"GET b.test/a":            "sbx allow add b.test --methods GET --paths /a",
		"GET a.test/x/y":          "",
		"GET a.test/":             "",
		"`reboot` a.test/unusual": "",
	} {
		method, url, _ := strings.Cut(text, " ")
		raw, _ := allowlists.PathOfURL(url)
		q := query(url)
		q.Request = &allowlists.Request{Method: method, Path: must(allowlists.ParsePath(raw))}
		if a := Explain(s, q, allowlists.ReasonRequest, usual); a.Command != want || want == "" && a.Note == "" {
			t.Errorf("%s: got %+v, want %q", text, a, want)
		}
	}
	for _, reason := range []allowlists.Reason{allowlists.ReasonRequest, allowlists.ReasonUninspectable, allowlists.ReasonCredential, allowlists.ReasonServerName} {
		if a := Explain(s, query("a.test"), reason, usual); a.Command != "" || a.Note == "" || strings.Contains(a.Note, "allowed now") {
			t.Errorf("%s: %+v", reason, a)
		}
	}
	if a := Explain(s, query("old.test"), allowlists.ReasonExpired, usual); a.Command != "sbx allow add old.test --methods GET" {
		t.Errorf("expired: %+v", a)
	}
	secure := setOf(t, `allow = [{ host = "a.test:443", methods = ["GET"] }]`)
	if a := Explain(secure, query("a.test:80"), allowlists.ReasonUnlisted, usual); a.Command != "sbx allow add a.test --methods GET" {
		t.Errorf("the other web port: %+v", a)
	}
	if a := Explain(s, query("a.test"), allowlists.ReasonPrivateAddress, usual); a.Command != "sbx allow add a.test --methods GET --private" {
		t.Errorf("private: %+v", a)
	}
}

func TestExplainWithoutRules(t *testing.T) {
	lookUp := allowlists.Query{Target: must(allowlists.ParseName("X.A.Test."))}
	for _, s := range []*allowlists.Set{nil, {}} {
		if got := Explain(s, lookUp, allowlists.ReasonUnlisted, usual).Command; got != "sbx allow add x.a.test" {
			t.Errorf("the command for a look-up is %q", got)
		}
		for text, want := range map[string]string{
			"localhost": "--host-port PORT", "http://app.localhost:3000/": "--host-port 3000",
			"127.0.0.1:5432": "--host-port 5432", "[::1]:5432": "--host-port 5432",
		} {
			if e := Explain(s, query(text), allowlists.ReasonUnlisted, usual); !strings.Contains(e.Note, want) || e.Command != "" {
				t.Errorf("%s: %+v", text, e)
			}
		}
	}
}

func TestIsLinkLocal(t *testing.T) {
	for text, want := range map[string]bool{"169.254.0.1": true, "[fe80::1]": true, "10.0.0.1": false, "203.0.113.1": false, "a.test": false} {
		if isLinkLocal(query(text).Target) != want {
			t.Errorf("%s: want %t", text, want)
		}
	}
}

func TestOnlyTheUsersListsCanBeEdited(t *testing.T) {
	for origin, want := range map[allowlists.Origin]bool{
		{List: "work", File: "/lists/work.toml"}:       true,
		{List: "profile a", File: "config.toml"}:       false,
		{List: ".sbx", File: "/p/.sbx/allowlist.toml"}: false,
		{List: "--deny"}: false,
	} {
		note := Overruling(&allowlists.Rule{Pattern: must(allowlists.ParsePattern("a.test")), Deny: true, Origin: origin})
		if strings.Contains(note, "sbx deny remove") != want {
			t.Errorf("%v: %s", origin, note)
		}
	}
}

func TestThePresetThatIsSuggestedAllowsEveryRequest(t *testing.T) {
	for _, r := range must(allowlists.Load(allowlists.Source{Lists: []string{"@github-readonly"}})).Rules() {
		want := "github"
		if r.Pattern.String() == "github-cloud.s3.amazonaws.com" { // every preset limits it
			want = ""
		}
		if got := presetFor(query(r.Pattern.String()).Target); got != want {
			t.Errorf("%s: the suggested preset is %q, want %q", r.Pattern, got, want)
		}
	}
}
