package report

import (
	"cmp"
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/rules/advice"
)

// A refusalKey names the requests that the same samples stand for.
type refusalKey struct {
	target allowlists.Target
	policy *policy
	reason allowlists.Reason
}

// A refusal sums up denials that were about the request, and not its host.
type refusal struct {
	Refusal
	status status
	runs   map[audit.RunID]int64 // when each last asked
}

type refusals struct {
	samples map[refusalKey][]audit.Refusal // oldest first
	sums    map[refusalKey]*refusal
}

func newRefusals(samples []audit.Refusal, p *policies) refusals {
	r := refusals{map[refusalKey][]audit.Refusal{}, map[refusalKey]*refusal{}}
	for _, s := range samples {
		key := refusalKey{s.Target, p.of(s.Run).policy, s.Reason}
		r.samples[key] = append(r.samples[key], s)
	}
	return r
}

func aboutRequest(reason allowlists.Reason) bool {
	return reason == allowlists.ReasonRequest || reason == allowlists.ReasonCredential || reason == allowlists.ReasonUninspectable
}

// add returns the sum that u belongs to, or nil if there are too many.
func (r refusals) add(u audit.Use, p *policy, now time.Time) *refusal {
	key := refusalKey{u.Target, p, u.Reason}
	sum := r.sums[key]
	if sum == nil {
		if len(r.sums) == maxGroups {
			return nil
		}
		sum = key.judge(r.samples[key], now)
		sum.Host, sum.Port, sum.Reason, sum.runs = u.Target.Host(), u.Target.Port(), u.Reason, map[audit.RunID]int64{}
		r.sums[key] = sum
	}
	sum.add(u.Count, u.First, u.Last)
	sum.runs[u.Run] = max(sum.runs[u.Run], u.Last.UnixMilli())
	return sum
}

// judge returns the verdict on the most urgent of the samples, and of those
// the latest.
func (k refusalKey) judge(samples []audit.Refusal, now time.Time) (worst *refusal) {
	if len(samples) == 0 {
		samples = []audit.Refusal{{}}
	}
	for _, s := range slices.Backward(samples) {
		state, a := k.judgeSample(s, now)
		if worst == nil || state < worst.status {
			worst = &refusal{Refusal: Refusal{Method: s.Method, Path: s.Path, Command: a.Command, Note: a.Note}, status: state}
		}
		if state == undecided {
			break
		}
	}
	return worst
}

func (k refusalKey) judgeSample(s audit.Refusal, now time.Time) (status, advice.Explanation) {
	if k.reason != allowlists.ReasonRequest { // it may be about a secret, which the lists do not show
		return undecided, k.policy.explain(k.target, k.reason, now)
	}
	path, err := allowlists.ParsePath(s.Path)
	switch d := k.policy.decide(k.target, now); {
	case d.Allowed() && !d.Inspect:
		return allowedSince, advice.Explanation{Note: byRule("allowed", d.Rule.Scope(), d.Rule.Origin)}
	case s.Method == "":
		return undecided, k.policy.explain(k.target, k.reason, now)
	case err != nil:
		return undecided, advice.Explanation{Note: "the path is ambiguous, so no rule about paths can allow it"}
	}
	q := allowlists.Query{Target: k.target, Time: now, Request: &allowlists.Request{Method: s.Method, Path: path}}
	request := s.Method + " " + s.Path + " is "
	switch d := k.policy.rules.Decide(q); {
	case d.Allowed():
		return allowedSince, advice.Explanation{Note: request + byRule("allowed", d.Rule.Scope(), d.Rule.Origin)}
	case d.Rule != nil && d.Rule.Deny:
		return settled, advice.Explanation{Note: request + byRule("denied", d.Rule.Scope(), d.Rule.Origin)}
	}
	return undecided, advice.Explain(k.policy.rules, q, k.reason, k.policy.list)
}

// open returns those that would be refused again, the busiest first.
func (r refusals) open() []Refusal {
	open := []Refusal{}
	for _, sum := range r.sums {
		if sum.status == undecided {
			sum.Runs = largestFirst(sum.runs)
			open = append(open, sum.Refusal)
		}
	}
	slices.SortFunc(open, func(a, b Refusal) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port),
			cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Runs[0], b.Runs[0]))
	})
	return open
}
