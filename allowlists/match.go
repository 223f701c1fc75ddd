package allowlists

import (
	"cmp"
	"iter"
	"net/netip"
	"time"
)

// matches holds the most specific live rule of each kind for one target, and
// the most specific allow rule that has expired.
type matches struct {
	allow                               *Rule // one that names methods or paths only if there is no other
	private, deny, requestDeny, expired *Rule
}

func (m matches) decision() Decision {
	switch {
	case m.deny != nil:
		return denied(ReasonDenied, m.deny)
	case m.allow != nil:
		return listed(m.allow)
	case m.expired != nil:
		return denied(ReasonExpired, m.expired)
	}
	return denied(ReasonUnlisted, nil)
}

// needsInspection is the value of [Decision.Inspect].
func (m matches) needsInspection() bool {
	allow := cmp.Or(m.allow, m.expired)
	return m.requestDeny != nil || allow != nil && !allow.Requests.IsZero()
}

// plainAllow returns the allow rule that covers every request, if there is one.
func (m matches) plainAllow() *Rule {
	if m.allow == nil || !m.allow.Requests.IsZero() {
		return nil
	}
	return m.allow
}

func (s *Set) match(t Target, now time.Time) matches {
	if t.port == 0 {
		return s.matchLookUp(t.Pattern(), now)
	}
	return s.matchHosts(t.Pattern(), t.port, now)
}

// matchLookUp tries every port that an allow rule could open for name.
func (s *Set) matchLookUp(name Pattern, now time.Time) matches {
	// No rule states port 0, so it stands for all those that none states.
	rest := s.matchHosts(name, 0, now)
	if s == nil || rest.deny != nil {
		return rest
	}
	candidates := []uint16{portHTTPS, portHTTP}
	for wider := range s.covering(name) {
		candidates = append(candidates, s.statedPorts[wider.name]...)
	}
	for _, port := range candidates {
		m := s.matchHosts(name, port, now)
		switch {
		case m.allow == nil:
			rest.expired = cmp.Or(rest.expired, m.expired)
		case m.deny == nil:
			return m
		case rest.allow == nil:
			rest.deny = cmp.Or(rest.deny, m.deny)
		}
	}
	return rest
}

func (s *Set) matchHosts(hosts Pattern, port uint16, now time.Time) (m matches) {
	if s == nil {
		return m
	}
	keep := func(best **Rule, r *Rule) {
		if *best == nil && r != nil && !r.Expired(now) {
			*best = r
		}
	}
	var limitedAllow *Rule
	for wider := range s.covering(hosts) {
		for _, ports := range [...]ports{ports(port), unstated, everyPort} {
			group := s.index[wider.on(ports)]
			keep(&m.deny, group.deny)
			if group.requests != nil {
				keep(&m.requestDeny, group.requests.deny)
			}
			anyAllow := group.anyAllow()
			if anyAllow == nil || ports == unstated && !isWebPort(port) {
				continue
			}
			keep(&m.allow, group.allow)
			keep(&limitedAllow, anyAllow)
			keep(&m.private, group.private)
			if m.expired == nil && anyAllow.Expired(now) {
				m.expired = anyAllow
			}
		}
	}
	if m.allow == nil {
		m.allow = limitedAllow
	}
	return m
}

// groupsFor yields the groups whose patterns could cover t, most specific first.
func (s *Set) groupsFor(t Target) iter.Seq[ruleGroup] {
	return func(yield func(ruleGroup) bool) {
		for wider := range s.covering(t.Pattern()) {
			for _, ports := range [...]ports{ports(t.port), unstated, everyPort} {
				if !yield(s.index[wider.on(ports)]) {
					return
				}
			}
		}
	}
}

// covering yields the patterns that could cover p's hosts, narrowest first.
func (s *Set) covering(p Pattern) iter.Seq[Pattern] {
	return func(yield func(Pattern) bool) {
		if !p.prefix.IsValid() {
			for i := range len(p.name) {
				if (i == 0 || p.name[i] == '.') && !yield(Pattern{name: p.name[i:]}) {
					return
				}
			}
			return
		}
		addr, lengths := p.prefix.Addr(), s.lengths6
		if addr.Is4() {
			lengths = s.lengths4
		}
		for _, bits := range lengths {
			if bits <= p.prefix.Bits() && !yield(Pattern{prefix: netip.PrefixFrom(addr, bits).Masked()}) {
				return
			}
		}
	}
}
