package allowlists

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestParseName(t *testing.T) {
	name := must(ParseName("X.A.Test."))
	if name.String() != "x.a.test" || name.Port() != 0 || name.Pattern().String() != "x.a.test" || !allow("*.a.test").Pattern.Matches(name) {
		t.Errorf("the name is %v", name)
	}
	for _, bad := range []string{"", ".", "a b.test", "a.test:443", "203.0.113.7", "::1", strings.Repeat("x", 2000)} {
		if got, err := ParseName(bad); err == nil {
			t.Errorf("%.20q is read as %v", bad, got)
		}
	}
}

func TestLookUpIsAllowedIfSomePortIs(t *testing.T) {
	name := must(ParseName("x.a.test"))
	rule := rapid.Custom(func(t *rapid.T) Rule {
		r := allow(rapid.SampledFrom([]string{"x.a.test", "*.a.test", "a.test"}).Draw(t, "host") +
			rapid.SampledFrom([]string{"", ":*", ":22", ":80", ":443"}).Draw(t, "port"))
		if r.Deny = rapid.Bool().Draw(t, "deny"); rapid.Bool().Draw(t, "expired") {
			r = r.until(epoch)
		}
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		s := NewSet(rapid.SliceOfN(rule, 0, 6).Draw(t, "rules"))
		want := slices.ContainsFunc([]uint16{22, 80, 443, 999}, func(port uint16) bool { return s.Decide(Query{Target: name.WithPort(port), Time: epoch}).Allowed() })
		if got := s.Decide(Query{Target: name, Time: epoch}); got.Allowed() != want {
			t.Fatalf("the decision is %+v", got)
		}
	})
}

func TestRefusedLookUpHasItsReason(t *testing.T) {
	for want, rules := range map[Reason][]Rule{
		ReasonUnlisted: {deny("a.test:22")},
		ReasonDenied:   {allow("a.test:22"), deny("a.test:22")},
		ReasonExpired:  {allow("a.test:22").until(epoch)},
	} {
		if got := NewSet(rules).Decide(Query{Target: must(ParseName("a.test")), Time: epoch}).Reason; got != want {
			t.Errorf("the reason is %s, want %s", got, want)
		}
	}
}

func TestLoopbackLeadsToHostPort(t *testing.T) {
	for text, want := range map[string]string{
		"localhost": "--host-port PORT", "http://app.localhost:3000/": "--host-port 3000",
		"127.0.0.1:5432": "--host-port 5432", "[::1]:5432": "--host-port 5432",
	} {
		_, notices, err := ParseRule(text, false, Origin{})
		check(t, err)
		listed := must(ParseList(`allow = ["`+text+`"]`, Origin{})).notices
		for _, said := range []string{strings.Join(notices, ""), strings.Join(listed, "")} {
			if !strings.Contains(said, want) {
				t.Errorf("%s: %q", text, said)
			}
		}
	}
	if _, notices, _ := ParseRule("notlocalhost", false, Origin{}); len(notices) > 0 {
		t.Errorf("the notices are %q", notices)
	}
}
