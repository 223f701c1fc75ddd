package proxy

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"sbx/allowlists"
)

// hangUpInterval is how often a held client is checked for having left.
const hangUpInterval = 100 * time.Millisecond

// decide completes req with its time and decision. In ask mode it may wait,
// until ctx ends or client hangs up. It returns the rules that it used, and an
// error if nobody could be asked.
func (s *session) decide(ctx context.Context, req *Request, client *clientConn) (*allowlists.Set, error) {
	rules := s.rules()
	target := s.fakeIPs.restoreName(req.Target)
	req.Target, req.Time = target, s.server.now()
	req.Decision = rules.Decide(allowlists.Query{Target: target, Time: req.Time, Waiver: s.waiver()})
	if s.Ask == nil || !req.Decision.Unsettled() {
		return rules, nil
	}
	if refusal, denied := s.deniedIfApproved(target, req.Time); denied {
		req.Decision = refusal
		return rules, nil
	}
	answer, err := s.ask(ctx, target, client)

	// A rule that came meanwhile takes precedence. If the answer made that rule,
	// the reason does not depend on which of the two was seen first.
	rules, req.Time = s.rules(), s.server.now()
	waiver := waiverOf(allowlists.Decision{Reason: answer})
	switch req.Decision = rules.Decide(allowlists.Query{Target: target, Time: req.Time, Waiver: waiver}); {
	case req.Decision.Unsettled():
		req.Decision = allowlists.Decision{Verdict: allowlists.Denied, Reason: answer}
		return rules, err
	case req.Decision.Allowed() && answer == allowlists.ReasonApproved,
		!req.Decision.Allowed() && answer == allowlists.ReasonRefused:
		req.Decision.Reason = answer
	}
	return rules, nil
}

// waiver returns the waiver that applies to every target of the session.
func (s *session) waiver() allowlists.Waiver {
	if s.Learn {
		return allowlists.Learning
	}
	return allowlists.NoWaiver
}

// waiverOf returns the waiver on which a decision rests.
func waiverOf(d allowlists.Decision) allowlists.Waiver {
	switch {
	case d.Verdict == allowlists.Learned:
		return allowlists.Learning
	case d.Reason == allowlists.ReasonApproved:
		return allowlists.Approval
	}
	return allowlists.NoWaiver
}

// deniedIfApproved returns the denial that target would get even if it were
// approved, as far as that is known without a look-up. Nobody is then asked.
func (s *session) deniedIfApproved(target allowlists.Target, now time.Time) (allowlists.Decision, bool) {
	rules := s.rules()
	d := rules.Decide(allowlists.Query{Target: target, Time: now, Waiver: allowlists.Approval})
	if ip, ok := target.Addr(); ok && d.Allowed() {
		// If the host's addresses cannot be listed, the dial fails for that.
		if addresses, err := s.server.classify([]netip.Addr{ip}); err == nil {
			d = rules.Decide(allowlists.Query{Target: target, Time: now, Waiver: allowlists.Approval, Address: &addresses[0]})
		}
	}
	return d, !d.Allowed()
}

// ask holds the client until a person answers about target, or the client leaves.
func (s *session) ask(ctx context.Context, target allowlists.Target, client *clientConn) (allowlists.Reason, error) {
	if outer := client.outer; outer != nil && outer.request.Target == target && outer.waiver() == allowlists.Approval {
		return allowlists.ReasonApproved, nil // the approval of a tunnel covers its requests
	}
	ctx, cancel := context.WithCancel(ctx)
	var watch sync.WaitGroup
	defer watch.Wait()
	defer cancel()
	watch.Go(func() {
		defer cancel()
		for ctx.Err() == nil && !hungUp(client) {
			select {
			case <-ctx.Done():
			case <-time.After(hangUpInterval):
			}
		}
	})
	return s.Ask(ctx, target)
}
