package rules

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/internal/rules/advice"
)

// A Question asks what would become of a connection, or of one request on it.
type Question struct {
	Target allowlists.Target

	// Request is true if the question is about one request. Method and Path
	// matter only if the target has rules about requests.
	Request bool
	Method  string // GET if empty
	Path    string // as in a URL

	Bound bool // as for advice.NamedList
}

// An Answer is what the rules decide, and what a person can do about a refusal.
type Answer struct {
	Target       allowlists.Target
	Method, Path string // empty unless one request was judged
	Decision     allowlists.Decision
	Advice       advice.Explanation
	Limits       []allowlists.Rule // the rules about requests, if only the connection was judged
}

// Check puts q to set as the proxy would, except that it looks up no name.
func Check(set *allowlists.Set, q Question, now time.Time) Answer {
	query := allowlists.Query{Target: q.Target, Time: now}
	if addr, ok := q.Target.Addr(); ok {
		query.Address = &allowlists.Address{IP: addr}
	}
	a := Answer{Target: q.Target, Decision: set.Decide(query)}
	if a.Decision.Allowed() && a.Decision.Inspect {
		if !q.Request {
			a.Limits = requestRules(set, query, a.Decision)
			return a
		}
		a.Method = cmp.Or(q.Method, http.MethodGet)
		path, err := allowlists.ParsePath(q.Path)
		if err != nil {
			a.Decision = allowlists.Decision{Verdict: allowlists.Denied, Reason: allowlists.ReasonRequest}
			a.Advice.Note = err.Error()
			return a
		}
		query.Request = &allowlists.Request{Method: a.Method, Path: path}
		a.Path, a.Decision = path.String(), set.Decide(query)
	}
	if !a.Decision.Allowed() {
		a.Advice = advice.Explain(set, query, a.Decision.Reason, advice.ListOf(set, q.Bound))
	}
	return a
}

// requestRules returns the rules with methods or paths that have a say on a
// connection which d allows.
func requestRules(set *allowlists.Set, q allowlists.Query, d allowlists.Decision) []allowlists.Rule {
	allowsAll := d.Rule.Requests.IsZero()
	return slices.DeleteFunc(set.Matching(q.Target, q.Time), func(r allowlists.Rule) bool {
		return r.Requests.IsZero() || !r.Deny && allowsAll
	})
}
