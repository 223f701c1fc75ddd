package allowlists

import (
	"net/netip"
	"testing"
)

func TestWaiversLiftNeitherDeniesNorTheGuard(t *testing.T) {
	var rules []Rule
	for text, deny := range map[string]bool{"a.test": false, "b.test": true} {
		rule, _, err := ParseRule(text, deny, Origin{})
		if err != nil {
			t.Fatal(err)
		}
		rules = append(rules, rule)
	}
	set := NewSet(rules)
	const guarded = "denied private-address"
	for host, want := range map[string][3]string{
		"a.test":          {"allowed listed", "allowed listed", "allowed listed"},
		"b.test":          {"denied denied", "denied denied", "denied denied"},
		"c.test":          {"denied unlisted", "learned unlisted", "allowed approved"},
		"203.0.113.1":     {"denied unlisted", "learned unlisted", "allowed approved"},
		"10.0.0.1":        {"denied unlisted", guarded, guarded},
		"169.254.169.254": {"denied unlisted", guarded, guarded},
		"[fe80::1]":       {"denied unlisted", guarded, guarded},
		"198.19.0.1":      {"denied unlisted", guarded, guarded},
		"x.localhost":     {"denied unlisted", guarded, guarded},
	} {
		target, err := ParseTarget(host, 443)
		if err != nil {
			t.Fatal(err)
		}
		for _, w := range []Waiver{NoWaiver, Learning, Approval} {
			d := set.Decide(Query{Target: target, Waiver: w})
			if got := string(d.Verdict) + " " + string(d.Reason); got != want[w] {
				t.Errorf("%s under waiver %d is %q, want %q", host, w, got, want[w])
			}
		}
	}
}

func TestEveryStepOfAQueryMustPass(t *testing.T) {
	s := setOf(`allow = [{ host = "a.test", methods = ["GET"] }, "10.0.0.2", { host = "old.test", expires = 2020-01-01 }]`)
	at := func(ip string) *Address { return &Address{IP: netip.MustParseAddr(ip)} }
	get, post := &Request{Method: "GET"}, &Request{Method: "POST"}
	for name, c := range map[string]struct {
		Query
		want string
	}{
		"all three":                      {Query{Target: target("a.test"), Address: at("203.0.113.1"), Request: get}, "allowed listed"},
		"not the target":                 {Query{Target: target("b.test"), Address: at("10.0.0.2"), Request: get}, "denied unlisted"},
		"not the address":                {Query{Target: target("a.test"), Address: at("10.0.0.1"), Request: get}, "denied private-address"},
		"not the request":                {Query{Target: target("a.test"), Address: at("10.0.0.2"), Request: post}, "denied request"},
		"an empty address":               {Query{Target: target("a.test"), Address: &Address{}}, "denied private-address"},
		"an empty request":               {Query{Target: target("a.test"), Request: &Request{}}, "denied request"},
		"no time means now":              {Query{Target: target("old.test")}, "denied expired"},
		"approved, with an address rule": {Query{Target: target("b.test"), Waiver: Approval, Address: at("10.0.0.2")}, "allowed approved"},
		"learned, with an address rule":  {Query{Target: target("b.test"), Waiver: Learning, Address: at("10.0.0.2")}, "denied private-address"},
		"listed, in learn mode":          {Query{Target: target("a.test"), Waiver: Learning, Address: at("10.0.0.2")}, "allowed listed"},
	} {
		if d := s.Decide(c.Query); string(d.Verdict)+" "+string(d.Reason) != c.want {
			t.Errorf("%s: got %s %s, want %s", name, d.Verdict, d.Reason, c.want)
		}
	}
}
