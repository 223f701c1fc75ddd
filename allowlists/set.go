package allowlists

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// A Set is an immutable collection of rules. A nil or zero Set denies
// everything. The cost of a decision does not grow with the number of rules.
type Set struct {
	rules []Rule
	index map[Pattern]ruleGroup
	// The prefix lengths in use, longest first.
	lengths4, lengths6 []int
	// The single ports that allow rules state for each name or wildcard.
	statedPorts     map[string][]uint16
	hasRequestRules bool

	lists, notices []string
	included       map[string]bool // the lists that another includes
}

// A ruleGroup indexes the rules that have one pattern. It keeps only the longest-lived
// of each kind: if that one has expired, so have the others.
type ruleGroup struct {
	allow, deny *Rule         // for every request
	private     *Rule         // an allow rule with Private
	requests    *requestRules // nil if none names methods or paths
}

// anyAllow returns an allow rule that is live if one of the group's is.
func (g ruleGroup) anyAllow() *Rule {
	if g.requests == nil || g.requests.allow == nil {
		return g.allow
	}
	return longerLived(g.allow, g.requests.allow)
}

// rules returns each of the group's rules once.
func (g ruleGroup) rules() []*Rule {
	rules := []*Rule{g.deny, g.allow}
	if g.private != nil && g.private != g.allow && g.private.Requests.IsZero() {
		rules = append(rules, g.private)
	}
	if g.requests != nil {
		for _, r := range g.requests.all {
			rules = append(rules, r.Rule)
		}
	}
	return slices.DeleteFunc(rules, func(r *Rule) bool { return r == nil })
}

func (g ruleGroup) with(r *Rule) ruleGroup {
	switch {
	case !r.Requests.IsZero():
		g.requests = cmp.Or(g.requests, new(requestRules))
		g.requests.add(r)
	case r.Deny:
		g.deny = longerLived(g.deny, r)
	default:
		g.allow = longerLived(g.allow, r)
	}
	if r.Private && !r.Deny {
		g.private = longerLived(g.private, r)
	}
	return g
}

// NewSet indexes a copy of rules.
func NewSet(rules []Rule) *Set { return indexRules(slices.Clone(rules)) }

func indexRules(rules []Rule) *Set {
	s := &Set{rules: rules, index: make(map[Pattern]ruleGroup, len(rules)), statedPorts: map[string][]uint16{}}
	for i := range rules {
		r := &rules[i]
		if r.Pattern == (Pattern{}) {
			continue
		}
		group := s.index[r.Pattern]
		if p := r.Pattern; !r.Deny && group.anyAllow() == nil && p.name != "" && p.ports > 0 {
			s.statedPorts[p.name] = append(s.statedPorts[p.name], uint16(p.ports))
		}
		s.index[r.Pattern] = group.with(r)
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
	if first == nil || !first.Outlives(later) {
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

// withDenies returns s plus the deny rules in more that s lacks.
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
	wider.lists, wider.notices, wider.included = s.lists, s.notices, s.included
	return wider
}

// hasDeny reports whether s has the deny rule r, for at least as long.
func (s *Set) hasDeny(r *Rule) bool {
	group := s.index[r.Pattern]
	if r.Requests.IsZero() {
		return group.deny != nil && group.deny.Outlives(r)
	}
	return group.requests != nil && slices.ContainsFunc(group.requests.all, func(had requestRule) bool {
		return had.Deny && had.Requests == r.Requests && had.Outlives(r)
	})
}

func (s *Set) onlyDenies() *Set {
	s = s.orEmpty()
	narrow := indexRules(slices.DeleteFunc(s.Rules(), func(r Rule) bool { return !r.Deny }))
	narrow.lists, narrow.notices, narrow.included = s.lists, s.notices, s.included
	return narrow
}

// Rules returns every rule, expired ones too, in the order of reading.
func (s *Set) Rules() []Rule { return slices.Clone(s.orEmpty().rules) }

// HasRequestRules reports whether any rule, even an expired one, names methods or paths.
func (s *Set) HasRequestRules() bool { return s != nil && s.hasRequestRules }

// Matching returns the live rules that apply to a connection to t, most specific
// first. Of rules that differ only in expiry, it may return just the last to expire.
func (s *Set) Matching(t Target, now time.Time) (rules []Rule) {
	for group := range s.orEmpty().groupsFor(t) {
		for _, r := range group.rules() {
			if r.appliesTo(t.port, now) {
				rules = append(rules, *r)
			}
		}
	}
	return rules
}

// Lapsed returns the rules with methods or paths that were the last to allow t, if no
// rule does now. Whatever allows t again should keep to them.
func (s *Set) Lapsed(t Target, now time.Time) []Rule {
	m := s.match(t, now)
	if m.allow != nil || m.expired == nil || m.expired.Requests.IsZero() {
		return nil
	}
	return slices.DeleteFunc(s.Matching(t, m.expired.Expires.Add(-time.Second)), func(r Rule) bool { return r.Deny || r.Requests.IsZero() })
}

// Lists returns the name of every list in force, and of every preset with an
// "@" before it.
func (s *Set) Lists() []string { return slices.Clone(s.orEmpty().lists) }

// MostSpecificList returns the list file that the fewest other sets are likely to
// share: the first that no other includes, and the default one only as the last choice.
// It is "" if there are only presets.
func (s *Set) MostSpecificList() (name string) {
	for _, list := range s.Lists() {
		if !strings.HasPrefix(list, "@") && !s.included[list] && (name == "" || name == DefaultList) {
			name = list
		}
	}
	return name
}

// Notices returns what the user should know about how the lists were read.
func (s *Set) Notices() []string { return slices.Clone(s.orEmpty().notices) }

func (s *Set) orEmpty() *Set {
	if s == nil {
		return new(Set)
	}
	return s
}
