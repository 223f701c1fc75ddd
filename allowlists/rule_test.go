package allowlists

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestRuleSpellingsAndNotices(t *testing.T) {
	for _, c := range []struct{ in, want, notice string }{
		{" A.Test. ", "a.test", ""},
		{"*.Bücher.test:*", "*.xn--bcher-kva.test:*", ""},
		{"*.corp", "*.corp", ""},
		{"*.google.com", "*.google.com", ""},
		{"203.0.113.7/32", "203.0.113.7", ""},
		{"10.0.0.0/8:22", "10.0.0.0/8:22", ""},
		{"::ffff:10.0.0.0/104", "10.0.0.0/8", ""},
		{"[2001:db8::/32]:*", "[2001:db8::/32]:*", ""},
		{"https://a.test/", "a.test", `"https://a.test/" is read as "a.test"`},
		{"a.test/", "a.test", "is read as"},
		{"http://me:secret@a.test:8080", "a.test:8080", `"http://a.test:8080" is read as`},
		{"ssh://git@a.test", "a.test:22", "is read as"},
		{"*.github.io", "*.github.io", "shared hosting"},
		{"*.amazonaws.com", "*.amazonaws.com", "shared hosting"},
		{"storage.googleapis.com", "storage.googleapis.com", "shared hosting"},
		{"0.0.0.0/0", "0.0.0.0/0", "also opens private"},
	} {
		r, notices, err := ParseRule(c.in, false, Origin{})
		notice := strings.Join(notices, "\n")
		if err != nil || r.Pattern.String() != c.want || !strings.Contains(notice, c.notice) || (notice == "") != (c.notice == "") {
			t.Errorf("ParseRule(%q) = %v, %q, %v; want %s, %q", c.in, r.Pattern, notice, err, c.want, c.notice)
		}
	}
}

func TestWrongRulesGetAHint(t *testing.T) {
	for in, want := range map[string]string{
		"https://pypi.org/simple": `hint: write "pypi.org"`,
		"pypi.org/simple":         `hint: write "pypi.org"`,
		"redis://a.test":          `write "a.test:PORT"`,
		"*.com":                   `"*.example.com"`,
		"*.co.uk":                 "anybody registers",
		"*.ck":                    "anybody registers",
		"https://*.COM./":         "anybody registers",
		"*":                       "every host",
		"*a.test":                 `"*.a.test"`,
		".a.test":                 `write "a.test" for the name and "*.a.test"`,
		"a.*.test":                "star",
		"*.1.2.3.4":               "neither a name nor an address",
		"10.0.0.1/8":              `write "10.0.0.0/8"`,
		"10.0.0.0/33":             "nor a range",
		"git@a.test:me/repo.git":  `"a.test:22"`,
		"a.test, b.test":          "a rule of its own",
		"@npm":                    `include = ["@npm"]`,
		"":                        "has no host",
	} {
		_, _, err := ParseRule(in, false, Origin{})
		wantError(t, err, want)
	}
	if _, _, err := ParseRule("*.com", true, Origin{}); err != nil {
		t.Errorf("a deny rule may be as broad as it likes: %v", err)
	}
}

func TestPatternWithoutAPortFiltersEveryPort(t *testing.T) {
	if !allow("a.test").Pattern.Matches(target("a.test:22")) || allow("a.test:80").Pattern.Matches(target("a.test:22")) {
		t.Error("only a stated port should narrow a filter")
	}
}

func FuzzRule(f *testing.F) {
	for _, seed := range []string{"*.a.test:*", "https://a.test/", "[::ffff:0:0/96]:22", "git@a.test:x", "10.0.0.0/8"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if r, _, err := ParseRule(s, false, Origin{}); err == nil {
			if again, err := ParsePattern(r.Pattern.String()); err != nil || again != r.Pattern {
				t.Errorf("%q gave %v, which reads back as %v, %v", s, r.Pattern, again, err)
			}
		}
	})
}

func TestCovers(t *testing.T) {
	for pattern, want := range map[string]string{
		"a.test:443": "[a.test:443 a.test a.test:* *.test:443 *.test *.test:*]",
		"a.test:22":  "[a.test:22 a.test:* *.test:22 *.test:*]",
		"*.a.test:*": "[*.a.test:* *.test:*]",
		"64.0.0.0/2": "[64.0.0.0/2 64.0.0.0/2:* 0.0.0.0/1 0.0.0.0/1:* 0.0.0.0/0 0.0.0.0/0:*]",
	} {
		if got := fmt.Sprint(slices.Collect(allow(pattern).Pattern.Covers())); got != want {
			t.Errorf("%s: got %s", pattern, got)
		}
	}
}

func TestSharedHosting(t *testing.T) {
	for host, want := range map[string]bool{
		"github.io": true, "me.github.io": true, "b.s3.amazonaws.com": true, "storage.googleapis.com": true, "googleapis.com": true,
		"oauth2.googleapis.com": false, "example.com": false, "example.co.uk": false, "a.test": false, "notamazonaws.com": false,
	} {
		if SharedHosting(host) != want {
			t.Errorf("%s: want %t", host, want)
		}
	}
}
