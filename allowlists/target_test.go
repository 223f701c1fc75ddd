package allowlists

import (
	"strings"
	"testing"
)

func TestTargetHasOneSpelling(t *testing.T) {
	for in, want := range map[string]string{
		"X.A.Test.":              "x.a.test:443",
		"a.test.:22":             "a.test:22",
		"a_b.test":               "a_b.test:443",
		"r3---sn-x.test":         "r3---sn-x.test:443",
		"BÜCHER.test":            "xn--bcher-kva.test:443",
		"XN--bcher-kva.test":     "xn--bcher-kva.test:443",
		"a_b.bücher。test":        "a_b.xn--bcher-kva.test:443",
		"ａ.test":                 "a.test:443",
		"1password.test":         "1password.test:443",
		"203.0.113.7:80":         "203.0.113.7:80",
		"[::ffff:203.0.113.7]:1": "203.0.113.7:1",
		"[2001:DB8:0::1]:65535":  "[2001:db8::1]:65535",
		"2001:db8::1":            "[2001:db8::1]:443",
	} {
		if got, err := ParseTarget(in, 443); err != nil || got.String() != want || got != target(want) {
			t.Errorf("ParseTarget(%q) = %v, %v; want %s", in, got, err, want)
		}
	}
}

func TestTargetRefusesWhatAResolverMightMisread(t *testing.T) {
	for _, in := range []string{
		"", ":443", ".", ".a.test", "a..test", "a.test..", "a.test\x00.b.test", "a.test\n", "a b.test", " a.test", "a.test\u00a0",
		"a%2e.test", "a.test/x", "me@a.test", "*.a.test", "-a.test", "\xff.test", "\u00ad.test", "a\u202e.test",
		"[fe80::1%eth0]:443", "[a.test]:443", "[203.0.113.7]:443", "[::1", "[::1]x", "[::1]:",
		"0x7f.1", "0X7F000001", "2130706433", "010.0.0.1", "1.2.3", "1.2.3.4.", "1.2.3.4.5", "1.2.3.0x4", "１.２.３.４",
		"a.test:", "a.test:0", "a.test:0443", "a.test:+443", "a.test:65536", "a.test:https", "a.test:*", "a.test:1:2",
		strings.Repeat("a", 64) + ".test", strings.Repeat("a.", 127) + "test", strings.Repeat("ü", 1<<20),
	} {
		if got, err := ParseTarget(in, 443); err == nil {
			t.Errorf("ParseTarget(%.80q) = %v, want an error", in, got)
		}
	}
	_, err := ParseTarget("a.test", 0)
	wantError(t, err, "has no port")
}

func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"a.test:22", "Bücher.test.", "[::ffff:1.2.3.4]:80", "0x7f.1", "[2001:db8::1]:22"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		first, err := ParseTarget(s, 443)
		if err != nil {
			return
		}
		if again, err := ParseTarget(first.String(), 0); err != nil || again != first {
			t.Errorf("%q gave %v, which reads back as %v, %v", s, first, again, err)
		}
		if !NewSet([]Rule{allow(first.Pattern().String())}).Decide(Query{Target: first, Time: epoch}).Allowed() {
			t.Errorf("%v is not allowed by its own pattern", first)
		}
	})
}

func TestTargetOrURL(t *testing.T) {
	for in, want := range map[string]string{
		"a.test":                          "a.test:443",
		"a.test/simple":                   "a.test:443",
		"http://a.test/x?y=b.test":        "a.test:80",
		"HTTPS://me:pw@a.test:8443/@x":    "a.test:8443",
		"ssh://git@a.test/repo.git":       "a.test:22",
		"https://[2001:db8::1]#@b.test/x": "[2001:db8::1]:443",
	} {
		if got, err := ParseTargetOrURL(in); err != nil || got.String() != want {
			t.Errorf("ParseTargetOrURL(%q) = %v, %v; want %s", in, got, err, want)
		}
	}
}
