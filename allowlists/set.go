package allowlists

import (
	"cmp"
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

// hasDeny reports whether s has the deny rule r, for at least as long.
func (s *Set) hasDeny(r *Rule) bool {
	held := s.index[r.Pattern]
	if r.Requests.IsZero() {
		return longerLived(held.deny, r) != r
	}
	return held.requests != nil && slices.ContainsFunc(held.requests.all, func(had requestRule) bool {
		return had.key() == r.key() && longerLived(had.Rule, r) != r
	})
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
