package tighten

import (
	"math"
	"net/netip"
	"slices"
	"time"

	"sbx/allowlists"
)

// signInHosts renew an agent's login. That can be weeks apart, and without them
// an unattended run stops, so they count as used whatever the log says.
var signInHosts = []string{"platform.claude.com", "claude.ai", "auth.openai.com", "chatgpt.com", "oauth2.googleapis.com"}

// A need is one thing that the list does today for a request that passed, and
// must go on doing. Allowing a name, letting it be private and opening an
// address are separate needs, since another list may supply any of them.
type need struct {
	pattern  allowlists.Pattern // exactly one host and port
	target   allowlists.Target
	requests allowlists.Requests // only a rule that admits all these meets it
	used     bool                // false for a sign-in host that is only kept open
	period   period
	private  bool // only a rule with Private meets it
}

// needs returns what h asks of rules.
func (h *History) needs(rules []allowlists.Rule, now time.Time) []need {
	today := allowlists.NewSet(rules)
	private := allowlists.NewSet(slices.DeleteFunc(slices.Clone(rules), func(r allowlists.Rule) bool { return !r.Private && !r.Deny }))
	needs := make([]need, 0, len(h.targets)+len(signInHosts))
	grants := newIndex(liveGrants(rules, nil, now))
	add := func(set *allowlists.Set, n need, used ...allowlists.Requests) bool {
		if !allows(set, n.target, now) {
			return false
		}
		n.pattern = n.target.Exactly()
		for _, q := range used {
			for _, n.requests = range grants.reliedOn(n.pattern, n.private, q) {
				needs = append(needs, n)
			}
		}
		return true
	}
	openPort := map[string]uint16{} // for each host, the lowest that was used
	for t, p := range h.targets {
		if t.Port() == 0 {
			continue
		}
		used := p.used()
		if add(today, need{target: t, used: true, period: p.period}, used...) {
			if port, ok := openPort[t.Host()]; !ok || t.Port() < port {
				openPort[t.Host()] = t.Port()
			}
		}
		for addr := range p.guarded {
			add(private, need{target: t, used: true, period: p.period, private: true}, used...)
			for _, addr := range append(allowlists.EmbeddedIPv4(addr), addr) {
				direct, err := allowlists.ParseTarget(netip.AddrPortFrom(addr.WithZone(""), t.Port()).String(), 0)
				if err == nil && direct != t {
					add(today, need{target: direct, used: true, period: p.period}, used...)
				}
			}
		}
	}
	// A look-up passes while any port of its name is open, so it needs one to stay open.
	ports := likelyPorts(rules)
	for t, p := range h.targets {
		if t.Port() != 0 || !allows(today, t, now) {
			continue
		}
		port, ok := openPort[t.Host()]
		used := []allowlists.Requests{everyRequest}
		if ok {
			used = h.targets[t.WithPort(port)].used()
		} else {
			port = firstOpenPort(today, t, ports, now)
		}
		add(today, need{target: t.WithPort(port), used: true, period: p.period}, used...)
	}
	for _, host := range signInHosts {
		t, _ := allowlists.ParseTarget(host, 443)
		add(today, need{target: t, period: manyPeriods}, everyRequest)
	}
	return needs
}

// likelyPorts returns the web ports, and then those that allow rules state.
func likelyPorts(rules []allowlists.Rule) []uint16 {
	var stated []uint16
	for _, r := range rules {
		if !r.Deny && r.Pattern.Port() > 0 {
			stated = append(stated, r.Pattern.Port())
		}
	}
	slices.Sort(stated)
	return append([]uint16{443, 80}, slices.Compact(stated)...)
}

func firstOpenPort(set *allowlists.Set, name allowlists.Target, likely []uint16, now time.Time) uint16 {
	open := func(port uint16) bool {
		return allows(set, name.WithPort(port), now)
	}
	if i := slices.IndexFunc(likely, open); i >= 0 {
		return likely[i]
	}
	port := uint16(1)
	for port < math.MaxUint16 && !open(port) {
		port++
	}
	return port
}

func isSignIn(p allowlists.Pattern) bool { return slices.Contains(signInHosts, p.String()) }
