package allowlists

import (
	"cmp"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"
)

// requestRules holds the rules of one pattern that name methods or paths.
type requestRules struct {
	allow, deny *Rule // the longest-lived of each kind
	all         []requestRule
}

func (q *requestRules) add(r *Rule) {
	if r.Deny {
		q.deny = longerLived(q.deny, r)
	} else {
		q.allow = longerLived(q.allow, r)
	}
	compiled := requestRule{Rule: r, methods: r.Requests.Methods()}
	for _, pattern := range r.Requests.Paths() {
		compiled.globs = append(compiled.globs, compileGlob(pattern))
	}
	q.all = append(q.all, compiled)
}

// A requestRule is a rule in the form for matching.
type requestRule struct {
	*Rule
	methods []string // nil for all
	globs   []glob   // likewise
}

// allows takes a path to which read has been applied.
func (r requestRule) allows(method, path string, read reading) bool {
	return !r.Deny && (r.methods == nil || slices.Contains(r.methods, method)) &&
		(r.globs == nil || slices.ContainsFunc(r.globs, func(g glob) bool { return matchPath(read(string(g)), path) }))
}

// denies is allows for a deny rule, which must hold against lenient servers too.
// The method and the path come with their case folded.
func (r requestRule) denies(method, path string, read reading) bool {
	named := func(m string) bool { return m == method || m == http.MethodGet && method == http.MethodHead }
	return r.Deny && (r.methods == nil || slices.ContainsFunc(r.methods, named)) &&
		(r.globs == nil || slices.ContainsFunc(r.globs, func(g glob) bool { return matchLoosely(foldCase(read(string(g))), path) }))
}

// decideRequest narrows d, which allows q's target, to q's request.
func (s *Set) decideRequest(q Query, d Decision, m matches) Decision {
	rules := slices.Collect(s.requestRulesFor(q.Target, q.Time))
	method := q.Request.Method
	decoded, upper := q.Request.Path.decoded(), strings.ToUpper(method)
	for _, read := range readings {
		folded := foldCase(read(decoded))
		if i := slices.IndexFunc(rules, func(r requestRule) bool { return r.denies(upper, folded, read) }); i >= 0 {
			return denied(ReasonRequest, rules[i].Rule)
		}
	}
	allow := cmp.Or(m.allow, m.expired)
	if allow == nil || allow.Requests.IsZero() {
		return d
	} else if m.allow == nil { // a waiver lets pass what did until the end
		rules = slices.Collect(s.requestRulesFor(q.Target, allow.Expires.Add(-time.Second)))
	}
	var credited *Rule
	for _, read := range readings {
		meant := read(decoded)
		i := slices.IndexFunc(rules, func(r requestRule) bool { return r.allows(method, meant, read) })
		if i < 0 {
			return denied(ReasonRequest, allow)
		}
		credited = cmp.Or(credited, rules[i].Rule)
	}
	if m.allow == nil {
		return d
	}
	return listed(credited)
}

// requestRulesFor yields the live rules for t that name methods or paths, most
// specific first.
func (s *Set) requestRulesFor(t Target, now time.Time) iter.Seq[requestRule] {
	return func(yield func(requestRule) bool) {
		for group := range s.groupsFor(t) {
			if group.requests == nil {
				continue
			}
			for _, r := range group.requests.all {
				if r.appliesTo(t.port, now) && !yield(r) {
					return
				}
			}
		}
	}
}
