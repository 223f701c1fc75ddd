package advice

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"sbx/allowlists"
)

const (
	portHTTP  = 80
	portHTTPS = 443
)

// nearMiss names an allow rule that a person might expect to cover the target.
func (d denial) nearMiss() string {
	if secure := d.rules.Decide(allowlists.Query{Target: d.target.WithPort(portHTTPS), Time: d.now}); secure.Allowed() {
		return fmt.Sprintf("%q is allowed, but does not cover port %d", secure.Rule.Scope(), d.target.Port())
	}
	if _, isAddress := d.target.Addr(); isAddress {
		return ""
	}
	host := d.target.Host()
	if r := d.allowRuleFor("*." + host); r != nil {
		return fmt.Sprintf("%q is allowed, but does not cover %q itself", r.Pattern, host)
	}
	if r := d.allowRuleFor("www." + host); r != nil {
		return fmt.Sprintf("%q is allowed, but is another name", r.Pattern)
	}
	for _, parent, ok := strings.Cut(host, "."); ok; _, parent, ok = strings.Cut(parent, ".") {
		if r := d.allowRuleFor(parent); r != nil {
			return fmt.Sprintf("%q is allowed, but does not cover names below it", r.Pattern)
		}
	}
	return ""
}

// allowRuleFor returns a live allow rule for exactly that name or wildcard,
// unless it states another port than the target's.
func (d denial) allowRuleFor(name string) *allowlists.Rule {
	covered, err := allowlists.ParseName(strings.Replace(name, "*", "x", 1))
	if err != nil {
		return nil
	}
	for _, port := range []uint16{d.target.Port(), portHTTPS} {
		for _, r := range d.rules.Matching(covered.WithPort(port), d.now) {
			hosts, _, _ := strings.Cut(r.Pattern.String(), ":")
			if stated := r.Pattern.Port(); !r.Deny && hosts == name && (stated == 0 || stated == d.target.Port()) {
				return &r
			}
		}
	}
	return nil
}

// hostPortNote is for whoever expects a rule to open the host's loopback.
func hostPortNote(port uint16) string {
	word := "PORT"
	if port != 0 {
		word = strconv.Itoa(int(port))
	}
	return "a sandbox has a loopback of its own; to reach a port of the host's, use `sbx run --host-port " + word + "`"
}

// isLinkLocal reports whether t is an address that not even Private opens.
func isLinkLocal(t allowlists.Target) bool {
	addr, isAddress := t.Addr()
	if !isAddress {
		return false
	}
	name, _ := allowlists.ParseTarget("any.invalid", portHTTPS) // a valid name
	private := allowlists.NewSet([]allowlists.Rule{{Pattern: name.Pattern(), Private: true}})
	return !private.Decide(allowlists.Query{Target: name, Address: &allowlists.Address{IP: addr}}).Allowed()
}

// presetFor returns the name of a preset that allows every request to t, or "".
func presetFor(t allowlists.Target) string {
	if d := plainPresetRules().Decide(allowlists.Query{Target: t}); d.Allowed() {
		return strings.TrimPrefix(d.Rule.Origin.List, "@")
	}
	return ""
}

// plainPresetRules holds the rules of all presets that name no methods or paths.
var plainPresetRules = sync.OnceValue(func() *allowlists.Set {
	all, _ := allowlists.Load(allowlists.Source{Lists: allowlists.Presets(), Partial: true}) // embedded, and tested
	rules := slices.DeleteFunc(all.Rules(), func(r allowlists.Rule) bool { return !r.Requests.IsZero() })
	// Of two presets with the same rule, the first by name gets the credit.
	slices.SortStableFunc(rules, func(a, b allowlists.Rule) int { return strings.Compare(a.Origin.List, b.Origin.List) })
	return allowlists.NewSet(rules)
})
