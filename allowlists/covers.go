package allowlists

import (
	"iter"
	"net/netip"
	"slices"
	"strings"
)

// EveryPort reports whether p ends in ":*".
func (p Pattern) EveryPort() bool { return p.ports == everyPort }

// Port returns the one port that p states, or 0.
func (p Pattern) Port() uint16 { return uint16(max(0, p.ports)) }

// WithPortsOf returns the hosts of p on the ports of other.
func (p Pattern) WithPortsOf(other Pattern) Pattern { return p.on(other.ports) }

// Exactly returns the pattern for t and nothing else, which states even a web
// port. t is not a look-up.
func (t Target) Exactly() Pattern { return t.Pattern().on(ports(t.port)) }

// Covers yields p, and then every other pattern that allows all that p allows,
// narrowest first: by host, then by port.
func (p Pattern) Covers() iter.Seq[Pattern] {
	return func(yield func(Pattern) bool) {
		onEachPort := func(hosts Pattern) bool {
			return yield(hosts.on(p.ports)) &&
				(!isWebPort(p.Port()) || yield(hosts.on(unstated))) &&
				(p.EveryPort() || yield(hosts.on(everyPort)))
		}
		for i := range len(p.name) {
			if (i == 0 || p.name[i] == '.') && !onEachPort(Pattern{name: p.name[i:]}) {
				return
			}
		}
		for bits := p.prefix.Bits(); bits >= 0; bits-- { // -1 for a name
			if !onEachPort(Pattern{prefix: netip.PrefixFrom(p.prefix.Addr(), bits).Masked()}) {
				return
			}
		}
	}
}

// Covers reports whether q surely matches every request that narrow does.
// When it cannot tell from their spelling it says no.
func (q Requests) Covers(narrow Requests) bool {
	return q.IsZero() || q == narrow ||
		coversEach(q.Methods(), narrow.Methods(), func(a, b string) bool { return a == b }) &&
			coversEach(q.Paths(), narrow.Paths(), coversPath)
}

// coversEach takes an empty list for everything.
func coversEach(wide, narrow []string, covers func(wide, narrow string) bool) bool {
	uncovered := func(n string) bool { return !slices.ContainsFunc(wide, func(w string) bool { return covers(w, n) }) }
	return len(wide) == 0 || len(narrow) > 0 && !slices.ContainsFunc(narrow, uncovered)
}

func coversPath(wide, narrow string) bool {
	dir, open := strings.CutSuffix(wide, "/*")
	rest, below := strings.CutPrefix(narrow, dir+"/")
	return wide == narrow || open && below && rest != "" && !strings.ContainsAny(rest, "%;")
}
