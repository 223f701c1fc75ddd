package allowlists

import "testing"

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
