package cli

import (
	"cmp"
	"net/http"
	"time"

	"sbx/allowlists"
	"sbx/internal/rules/advice"
)

// A checked is the answer of `sbx check`.
type checked struct {
	target       allowlists.Target
	method, path string // empty unless one request was judged
	decision     allowlists.Decision
	advice       advice.Explanation
	limits       []allowlists.Rule // the rules about requests, if only the connection was judged
}

// judgeConnection is all there is to a host without rules about requests.
func judgeConnection(set *allowlists.Set, t allowlists.Target, list string, now time.Time) checked {
	k := checked{target: t, decision: set.Decide(allowlists.Query{Target: t, Time: now})}
	if addr, ok := t.Addr(); ok && k.decision.Allowed() {
		k.decision = set.Decide(allowlists.Query{Target: t, Time: now, Address: &allowlists.Address{IP: addr}})
	}
	if !k.decision.Allowed() {
		k.advice = advice.Explain(set, allowlists.Query{Target: t, Time: now}, k.decision.Reason, list)
	} else if set.Decide(allowlists.Query{Target: t, Time: now}).Inspect {
		for _, r := range set.Matching(t, now) {
			if !r.Requests.IsZero() && (r.Deny || !k.decision.Rule.Requests.IsZero()) {
				k.limits = append(k.limits, r)
			}
		}
	}
	return k
}

// judgeRequest narrows the answer to one request.
func (k *checked) judgeRequest(set *allowlists.Set, method, rawPath, list string, now time.Time) {
	k.method, k.limits = cmp.Or(method, http.MethodGet), nil
	path, err := allowlists.ParsePath(rawPath)
	if err != nil {
		k.decision = allowlists.Decision{Verdict: allowlists.Denied, Reason: allowlists.ReasonRequest}
		k.advice.Note = err.Error()
		return
	}
	k.path, k.decision = path.String(), set.Decide(allowlists.Query{Target: k.target, Time: now, Request: &allowlists.Request{Method: k.method, Path: path}})
	if !k.decision.Allowed() {
		k.advice = advice.Explain(set, allowlists.Query{Target: k.target, Time: now, Request: &allowlists.Request{Method: k.method, Path: path}}, allowlists.ReasonRequest, list)
	}
}
