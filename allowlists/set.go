package allowlists

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"time"
)

// A Set is an immutable collection of rules. A nil or zero Set denies
// everything. The cost of a decision does not grow with the number of rules.
type Set struct {
	rules []Rule
	index map[Pattern]slot
	// The prefix lengths in use, longest first.
	lengths4, lengths6 []int
	// The single ports that allow rules state for each name or wildcard.
	statedPorts     map[string][]uint16
	hasRequestRules bool

	lists, notices []string
}

// A slot holds, of the rules with one pattern, the longest-lived of each kind.
// If that one has expired, so have the others.
type slot struct {
	allow, deny *Rule // for every request
	private     *Rule
	requests    *requestRules // nil if none names methods or paths
}

// anyAllow returns an allow rule that is live if one of the slot's is.
func (s slot) anyAllow() *Rule {
	if s.requests == nil || s.requests.allow == nil {
		return s.allow
	}
	return longerLived(s.allow, s.requests.allow)
}

// rules returns each of the slot's rules once.
func (s slot) rules() []*Rule {
	rules := []*Rule{s.deny, s.allow}
	if s.private != nil && s.private != s.allow && s.private.Requests.IsZero() {
		rules = append(rules, s.private)
	}
	if s.requests != nil {
		for _, r := range s.requests.all {
			rules = append(rules, r.Rule)
		}
	}
	return slices.DeleteFunc(rules, func(r *Rule) bool { return r == nil })
}

func (s slot) with(r *Rule) slot {
	switch {
	case !r.Requests.IsZero():
		s.requests = cmp.Or(s.requests, new(requestRules))
		s.requests.add(r)
	case r.Deny:
		s.deny = longerLived(s.deny, r)
	default:
		s.allow = longerLived(s.allow, r)
	}
	if r.Private && !r.Deny {
		s.private = longerLived(s.private, r)
	}
	return s
}

// NewSet indexes a copy of rules.
func NewSet(rules []Rule) *Set { return indexRules(slices.Clone(rules)) }

func indexRules(rules []Rule) *Set {
	s := &Set{rules: rules, index: make(map[Pattern]slot, len(rules)), statedPorts: map[string][]uint16{}}
	for i := range rules {
		r := &rules[i]
		if r.Pattern == (Pattern{}) {
			continue
		}
		held := s.index[r.Pattern]
		if p := r.Pattern; !r.Deny && held.anyAllow() == nil && p.name != "" && p.ports > 0 {
			s.statedPorts[p.name] = append(s.statedPorts[p.name], uint16(p.ports))
		}
		s.index[r.Pattern] = held.with(r)
		s.hasRequestRules = s.hasRequestRules || !r.Requests.IsZero()
		if prefix := r.Pattern.prefix; prefix.Addr().Is4() {
			s.lengths4 = withLength(s.lengths4, prefix.Bits())
		} else if prefix.IsValid() {
			s.lengths6 = withLength(s.lengths6, prefix.Bits())
		}
	}
	return s
}

func longerLived(first, later *Rule) *Rule {
	if first == nil || !first.Expires.IsZero() && (later.Expires.IsZero() || later.Expires.After(first.Expires)) {
		return later
	}
	return first
}

func withLength(lengths []int, bits int) []int {
	i, found := slices.BinarySearchFunc(lengths, bits, func(a, b int) int { return b - a })
	if found {
		return lengths
	}
	return slices.Insert(lengths, i, bits)
}

// Coverage looks for a rule that covers all the hosts of p, on p's port or else
// on a web port. It tells the author of an edit which other rule has a say.
func (s *Set) Coverage(p Pattern, now time.Time) Decision {
	if p.ports > 0 {
		return s.matchHosts(p, uint16(p.ports), now).decision()
	}
	secure, plain := s.matchHosts(p, portHTTPS, now), s.matchHosts(p, portHTTP, now)
	if secure.deny == nil && (plain.deny != nil || secure.allow == nil) {
		return plain.decision()
	}
	return secure.decision()
}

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
	var limited *Rule
	for wider := range s.covering(hosts) {
		for _, ports := range [...]ports{ports(port), unstated, everyPort} {
			held := s.index[wider.on(ports)]
			keep(&m.deny, held.deny)
			if held.requests != nil {
				keep(&m.requestDeny, held.requests.deny)
			}
			some := held.anyAllow()
			if some == nil || ports == unstated && !isWebPort(port) {
				continue
			}
			keep(&m.allow, held.allow)
			keep(&limited, some)
			keep(&m.private, held.private)
			if m.expired == nil && some.Expired(now) {
				m.expired = some
			}
		}
	}
	if m.allow == nil {
		m.allow = limited
	}
	return m
}

// slotsFor yields the slots whose patterns could cover t, most specific first.
func (s *Set) slotsFor(t Target) iter.Seq[slot] {
	return func(yield func(slot) bool) {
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

// withDenies returns s and those deny rules of more that add something to it.
func (s *Set) withDenies(more []Rule) *Set {
	s = s.orEmpty()
	var extra []Rule
	for i := range more {
		if r := &more[i]; r.Deny && !s.hasDeny(r) {
			extra = append(extra, *r)
		}
	}
	if len(extra) == 0 {
		return s
	}
	wider := indexRules(slices.Concat(s.rules, extra))
	wider.lists, wider.notices = s.lists, s.notices
	return wider
}

func (s *Set) onlyDenies() *Set {
	s = s.orEmpty()
	narrow := indexRules(slices.DeleteFunc(s.Rules(), func(r Rule) bool { return !r.Deny }))
	narrow.lists, narrow.notices = s.lists, s.notices
	return narrow
}

// Rules returns every rule, expired ones too, in the order of reading.
func (s *Set) Rules() []Rule { return slices.Clone(s.orEmpty().rules) }

// Matching returns the live rules that apply to a connection to t, most specific
// first. Of rules that differ only in expiry, it may return just the last to expire.
func (s *Set) Matching(t Target, now time.Time) (rules []Rule) {
	for held := range s.orEmpty().slotsFor(t) {
		for _, r := range held.rules() {
			if r.appliesTo(t.port, now) {
				rules = append(rules, *r)
			}
		}
	}
	return rules
}

// Lists returns the name of every list in force, and of every preset with an
// "@" before it.
func (s *Set) Lists() []string { return slices.Clone(s.orEmpty().lists) }

// Notices returns what the user should know about how the lists were read.
func (s *Set) Notices() []string { return slices.Clone(s.orEmpty().notices) }

func (s *Set) orEmpty() *Set {
	if s == nil {
		return new(Set)
	}
	return s
}
