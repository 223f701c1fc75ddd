package proxy

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"

	"sbx/allowlists"
	"sbx/internal/text/printable"
)

// denial is the error for something that the rules refuse.
type denial struct {
	target   allowlists.Target
	decision allowlists.Decision
	address  netip.Addr        // valid if it was the guard that refused
	where    allowlists.Reason // set if target is an innerName
	request  *deniedRequest    // set if a request rule refused
	detail   error             // set if the decision does not say it all
}

func deniedFor(reason allowlists.Reason) allowlists.Decision {
	return allowlists.Decision{Verdict: allowlists.Denied, Reason: reason}
}

func (d *denial) Error() string {
	switch {
	case d.detail != nil:
		return fmt.Sprintf("%s is refused (%s): %v", d.target, d.decision.Reason, d.detail)
	case d.request != nil:
		return fmt.Sprintf("%s is not allowed on %s (%s)", d.request, d.target, d.decision.Reason)
	case d.where == allowlists.ReasonHostHeader:
		return fmt.Sprintf("the HTTP host %s is not allowed (%s)", d.target.Host(), d.decision.Reason)
	case d.where == allowlists.ReasonServerName:
		return fmt.Sprintf("the TLS server name %s is not allowed (%s)", d.target.Host(), d.decision.Reason)
	case d.address.IsValid():
		return fmt.Sprintf("%s is not allowed at %s (%s)", d.target, d.address, d.decision.Reason)
	}
	return fmt.Sprintf("%s is not allowed (%s)", d.target, d.decision.Reason)
}

// deniedRequest is the request that a request rule refused.
type deniedRequest struct {
	method  string
	path    allowlists.Path
	upgrade bool
}

func (r *deniedRequest) String() string {
	what := clip(r.method, maxLoggedMethod)
	if r.upgrade {
		what = "a WebSocket, which counts as " + what + ", for"
	}
	return what + " " + clip(r.path.String(), maxLoggedPath)
}

// refusal returns the reply for a denial, with advice.
func (s *session) refusal(denied *denial) *failure {
	why := cmp.Or(denied.where, denied.decision.Reason)
	f := newFailure(http.StatusForbidden, reason(why), denied)
	if denied.detail != nil { // no rule would help
		f.advice = newFailure(f.status, f.reason, denied.detail).advice
		return f
	}
	if note := askAdvice(denied); note != "" {
		f.advice = append(f.advice, note)
	}
	if _, literal := denied.target.Addr(); literal && why == allowlists.ReasonPrivateAddress {
		why = allowlists.ReasonUnlisted // what an address lacks is a rule, not `private`
	}
	q := allowlists.Query{Target: denied.target, Time: s.server.now()}
	if request := denied.request; request != nil {
		q.Request = &allowlists.Request{Method: request.method, Path: request.path}
	}
	if s.Advise != nil {
		f.advice = append(f.advice, s.Advise(q, why)...)
	}
	return f
}

// askAdvice says what became of a question, or "" if there was none.
func askAdvice(denied *denial) string {
	approve := "run this outside the sandbox while a request waits: sbx ask approve " + printable.Word(denied.target.String())
	switch denied.decision.Reason {
	case allowlists.ReasonRefused:
		return "a person refused it with `sbx ask deny`, in place of `sbx ask approve`"
	case allowlists.ReasonTimedOut:
		return "nobody answered in time; to answer, " + approve
	case allowlists.ReasonWithdrawn:
		return "the client stopped sending before anybody answered; to answer, " + approve
	case allowlists.ReasonTooManyQuestions:
		return "too many requests are waiting for an answer; once there are fewer, " + approve
	case allowlists.ReasonAskFailed:
		return "the log could not hold the question for `sbx ask approve`; `sbx doctor` may tell why"
	default:
		return ""
	}
}
