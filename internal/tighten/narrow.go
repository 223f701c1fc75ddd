package tighten

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"sbx/allowlists"
	"sbx/internal/rules/advice"
)

// Past these, what a rule matched so far says little about what it will next.
const (
	maxNames   = 12 // below a wildcard
	maxPorts   = 12 // of a ":*"
	maxOneOffs = 4  // periods that brought a name which no other had
)

// narrowest returns the patterns that g's needs call for, sorted. If one has to
// stay broader than they are, it says why.
func (g *grant) narrowest() (patterns []allowlists.Pattern, whyBroad string) {
	if !g.Pattern.Wildcard() && !g.Pattern.EveryPort() {
		return []allowlists.Pattern{g.Pattern}[:min(1, len(g.needs))], ""
	}
	// A range stays whole too: the addresses behind a name move about in it.
	keepHosts, keepPorts := true, true
	if g.Pattern.Wildcard() {
		whyBroad = whyNamesVary(g.needs)
		keepHosts = whyBroad != ""
	}
	if g.Pattern.EveryPort() {
		ports := map[uint16]bool{}
		for _, n := range g.needs {
			ports[n.target.Port()] = true
		}
		if keepPorts = len(ports) > maxPorts; keepPorts {
			whyBroad = cmp.Or(whyBroad, fmt.Sprintf("its ports keep changing: %d were used", len(ports)))
		}
	}
	found := map[allowlists.Pattern]bool{}
	for _, n := range g.needs {
		hosts, ports := n.target.Pattern(), n.target.Pattern()
		if keepHosts {
			hosts = g.Pattern
		}
		if keepPorts {
			ports = g.Pattern
		}
		found[hosts.WithPortsOf(ports)] = true
	}
	return slices.SortedFunc(maps.Keys(found), byText), whyBroad
}

func byText(a, b allowlists.Pattern) int { return cmp.Compare(a.String(), b.String()) }

// whyNamesVary says why more names are likely to follow those of needs, or returns "".
func whyNamesVary(needs []*need) string {
	names := map[string]period{}
	for _, n := range needs {
		when, seen := names[n.target.Host()]
		if !seen {
			names[n.target.Host()] = n.period
		} else if when != n.period {
			names[n.target.Host()] = manyPeriods
		}
	}
	if len(names) > maxNames {
		return fmt.Sprintf("its names keep changing: %d were used", len(names))
	}
	oneOffs := map[period]bool{}
	for _, host := range slices.Sorted(maps.Keys(names)) {
		if names[host] != manyPeriods {
			oneOffs[names[host]] = true
		}
		name, _ := allowlists.ParseName(host) // it was a Target's
		if slices.ContainsFunc(advice.KnownIn(nil).Cautions(name), func(c advice.Caution) bool { return c.Kind == advice.RandomLabels }) {
			return fmt.Sprintf("its names keep changing: %s looks generated", host)
		}
	}
	if len(oneOffs) > maxOneOffs {
		return fmt.Sprintf("its names keep changing: %d runs or days each brought one that no other used", len(oneOffs))
	}
	return ""
}
