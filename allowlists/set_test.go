package allowlists

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestDecide(t *testing.T) {
	s := setOf(`
		allow = ["a.test", "*.a.test", "*.deep.a.test", "ssh.test:22", "any.test:*", "203.0.113.0/24", "x.a.test",
			{ host = "old.test", expires = 2030-01-07T00:00:00Z }, { host = "old.a.test", expires = 2020-01-07T00:00:00Z }]
		deny = ["x.a.test", "any.test:25", "db.test", "203.0.113.9", { host = "a.test", expires = 2020-01-07T00:00:00Z }]`)
	for host, want := range map[string]string{
		"a.test:80":            "listed a.test",
		"a.test:22":            "unlisted",
		"xa.test":              "unlisted",
		"a.test.b.test":        "unlisted",
		"b.c.a.test":           "listed *.a.test",
		"b.deep.a.test":        "listed *.deep.a.test",
		"X.A.Test.":            "denied x.a.test",
		"ssh.test:22":          "listed ssh.test:22",
		"ssh.test:443":         "unlisted",
		"www.ssh.test:22":      "unlisted",
		"any.test:9":           "listed any.test:*",
		"any.test:25":          "denied any.test:25",
		"db.test:5432":         "denied db.test",
		"203.0.113.7":          "listed 203.0.113.0/24",
		"[::ffff:203.0.113.9]": "denied 203.0.113.9",
		"old.test":             "expired old.test",
		"old.a.test":           "listed *.a.test",
	} {
		d := s.Decide(Query{Target: target(host), Time: epoch})
		got := string(d.Reason)
		if d.Rule != nil {
			got += " " + d.Rule.Pattern.String()
		}
		if got != want || d.Allowed() != strings.HasPrefix(want, "listed") {
			t.Errorf("%s: %s, %s; want %s", host, d.Verdict, got, want)
		}
	}
	if !s.Decide(Query{Target: target("old.test"), Time: epoch.Add(-time.Nanosecond)}).Allowed() {
		t.Error("a rule should hold until its deadline")
	}
}

func TestNoRulesMeansNoAccess(t *testing.T) {
	for _, s := range []*Set{nil, {}, NewSet(nil), NewSet([]Rule{{}})} {
		if allows(s, "a.test") || allows(s, "203.0.113.7") || s.Decide(Query{Target: Target{}, Time: epoch}).Allowed() {
			t.Errorf("%+v allows something", s)
		}
	}
}

// A writtenRule is a rule as text, for a matcher that shares no code with Set.
type writtenRule struct {
	host, port string
	rule       Rule
}

// rank returns how specific the rule is for the target, or -1 if it does not match.
func (w writtenRule) rank(host string, port int) int {
	byHost := -1
	addr, err := netip.ParseAddr(host)
	if prefix, notRange := netip.ParsePrefix(w.host); notRange == nil {
		if err == nil && prefix.Contains(addr) {
			byHost = prefix.Bits()
		}
	} else if err != nil && w.host == host {
		byHost = 1000
	} else if err != nil && w.host[0] == '*' && strings.HasSuffix(host, w.host[1:]) {
		byHost = len(w.host)
	}
	switch {
	case byHost < 0:
		return -1
	case w.port == ":"+strconv.Itoa(port):
		return 3*byHost + 2
	case w.port == "" && (w.rule.Deny || port == 80 || port == 443):
		return 3*byHost + 1
	case w.port == ":*":
		return 3 * byHost
	}
	return -1
}

// slowDecide returns the reason, and the rank of the rule that gets the credit.
func slowDecide(rules []writtenRule, host string, port int) (Reason, int) {
	best := map[Reason]int{ReasonDenied: -1, ReasonListed: -1, ReasonExpired: -1}
	for _, w := range rules {
		live := w.rule.Expires.IsZero() || w.rule.Expires.After(epoch)
		switch rank := w.rank(host, port); {
		case live && w.rule.Deny:
			best[ReasonDenied] = max(best[ReasonDenied], rank)
		case live:
			best[ReasonListed] = max(best[ReasonListed], rank)
		case !w.rule.Deny:
			best[ReasonExpired] = max(best[ReasonExpired], rank)
		}
	}
	for _, reason := range []Reason{ReasonDenied, ReasonListed, ReasonExpired} {
		if best[reason] >= 0 {
			return reason, best[reason]
		}
	}
	return ReasonUnlisted, -1
}

func TestDecideAgreesWithASlowMatcher(t *testing.T) {
	name := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "ab"}), 1, 3), func(l []string) string { return strings.Join(l, ".") })
	addr := rapid.Custom(func(t *rapid.T) netip.Addr {
		format := rapid.SampledFrom([]string{"203.0.113.%d", "2001:db8::%d"}).Draw(t, "family")
		return netip.MustParseAddr(fmt.Sprintf(format, rapid.IntRange(0, 7).Draw(t, "n")))
	})
	ranges := rapid.Custom(func(t *rapid.T) string {
		a := addr.Draw(t, "addr")
		return must(a.Prefix(a.BitLen() - rapid.SampledFrom([]int{0, 1, 2, 3, 32}).Draw(t, "free"))).String()
	})
	hosts := rapid.OneOf(name, ranges, rapid.Map(name, func(s string) string { return "*." + s }))
	written := rapid.Custom(func(t *rapid.T) writtenRule {
		w := writtenRule{host: hosts.Draw(t, "host"), port: rapid.SampledFrom([]string{"", "", ":*", ":22", ":443"}).Draw(t, "port")}
		if strings.Contains(w.host, ":") {
			w.rule = allow("[" + w.host + "]" + w.port)
		} else {
			w.rule = allow(w.host + w.port)
		}
		w.rule.Deny = rapid.IntRange(0, 4).Draw(t, "deny") == 3
		w.rule.Expires = rapid.SampledFrom([]time.Time{{}, epoch.Add(-time.Hour), epoch, epoch.Add(time.Hour)}).Draw(t, "expires")
		return w
	})
	seen := map[Reason]int{}
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOfN(written, 0, 40).Draw(t, "rules")
		rules := make([]Rule, len(texts))
		for i, w := range texts {
			rules[i], rules[i].Origin.Line = w.rule, i
		}
		s := NewSet(rules)
		for range 20 {
			host := rapid.OneOf(name, rapid.Map(addr, netip.Addr.String)).Draw(t, "target")
			port := rapid.SampledFrom([]int{22, 80, 443, 8080}).Draw(t, "port")
			asked := must(ParseTarget(host, uint16(port)))
			d, rank := s.Decide(Query{Target: asked, Time: epoch}), -1
			if d.Rule != nil {
				rank = texts[d.Rule.Origin.Line].rank(host, port)
			}
			if reason, best := slowDecide(texts, host, port); d.Reason != reason || rank != best || d.Allowed() != (reason == ReasonListed) {
				t.Fatalf("%v: %+v with rank %d, want %s with rank %d", asked, d, rank, reason, best)
			}
			if i := slices.IndexFunc(texts, func(w writtenRule) bool {
				w.rule.Deny = true
				return w.rule.Pattern.Matches(asked) != (w.rank(host, port) >= 0)
			}); i >= 0 {
				t.Fatalf("%v.Matches(%v) is wrong", texts[i].rule.Pattern, asked)
			}
			seen[d.Reason]++
		}
	})
	if len(seen) != 4 {
		t.Errorf("the cases reach only %v", seen)
	}
}

// manyRules writes a list of names, wildcards and ranges; with tables, each has
// an expiry and a reason.
func manyRules(n int, tables bool) string {
	var b strings.Builder
	b.WriteString("allow = [\n")
	for i := range n {
		host := [...]string{
			fmt.Sprintf("host%d.example.com", i), fmt.Sprintf("*.site%d.test", i),
			fmt.Sprintf("2001:db8:%x:%x::/64", i>>16, i&0xffff), fmt.Sprintf("10.%d.%d.%d/30", i>>14, i>>6&255, i&63<<2),
		}[i%4]
		if tables {
			fmt.Fprintf(&b, "  { host = %q, expires = 2040-01-07T00:00:00Z, reason = \"research\" },\n", host)
		} else {
			fmt.Fprintf(&b, "  %q, # why\n", host)
		}
	}
	return b.String() + "]\n"
}

func BenchmarkDecide(b *testing.B) {
	for _, n := range []int{10, 100_000} {
		s := setOf(manyRules(n, false))
		for _, host := range []string{"docs.site1.test", "no.such.host.test", "10.0.0.13"} {
			b.Run(fmt.Sprintf("%d/%s", n, host), func(b *testing.B) {
				for t := target(host); b.Loop(); {
					s.Decide(Query{Target: t, Time: epoch})
				}
			})
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, tables := range []bool{false, true} {
		for _, n := range []int{10_000, 100_000} {
			src := Source{Dir: listsIn(b, "default", manyRules(n, tables)), Lists: []string{"default"}}
			b.Run(fmt.Sprintf("%d/tables=%t", n, tables), func(b *testing.B) {
				for b.Loop() {
					must(Load(src))
				}
			})
		}
	}
}
