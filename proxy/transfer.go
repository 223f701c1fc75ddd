package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"sbx/allowlists"
	"sbx/proxy/internal/secrets"
	"sbx/proxy/internal/sniff"
)

var errOpaque = errors.New("it has request rules now, and this tunnel was opened without them")

// transfer is an allowed request, from its committed row to its outcome. It knows
// nothing of how the client arrived.
type transfer struct {
	session     *session
	request     Request
	httpRequest *httpRequest // nil for a tunnel
	watcher     *secrets.Watcher
	client      net.Conn // only to tell whether it has hung up
	parent      *parent  // nil if the target is dialled directly
	local       net.Conn // to the target, if that is the sandbox itself
	started     time.Time
	finish      func(Outcome)

	intercepted bool // it is a tunnel whose requests are transfers of their own

	// Cancelling closes whatever the transfer has open. The cause goes in its row.
	ctx    context.Context
	cancel context.CancelCauseFunc

	up, down      atomic.Int64
	upload        atomic.Pointer[pump] // set once it is relayed
	allowedByRule atomic.Bool          // it was approved, and an allow rule has taken over

	mu        sync.Mutex
	addresses []address // those that recheckLoop puts to the guard
	connected bool
	via       netip.Addr // the address that is connected; invalid through a parent
	names     []innerName
}

// address is an answer to a look-up, as the guard needs it.
type address struct {
	ip  netip.Addr
	own bool
}

// denial is the error for something that the rules refuse.
type denial struct {
	target        allowlists.Target
	decision      allowlists.Decision
	address       netip.Addr        // valid if it was the guard that refused
	where         allowlists.Reason // set if target is an innerName
	deniedRequest *deniedRequest    // set if a request rule refused
	detail        error             // set if the decision does not say it all
}

func deniedFor(reason allowlists.Reason) allowlists.Decision {
	return allowlists.Decision{Verdict: allowlists.Denied, Reason: reason}
}

func (d *denial) Error() string {
	switch {
	case d.detail != nil:
		return fmt.Sprintf("%s is refused (%s): %v", d.target, d.decision.Reason, d.detail)
	case d.deniedRequest != nil:
		return fmt.Sprintf("%s is not allowed on %s (%s)", d.deniedRequest, d.target, d.decision.Reason)
	case d.where == allowlists.ReasonHostHeader:
		return fmt.Sprintf("the HTTP host %s is not allowed (%s)", d.target.Host(), d.decision.Reason)
	case d.where == allowlists.ReasonServerName:
		return fmt.Sprintf("the TLS server name %s is not allowed (%s)", d.target.Host(), d.decision.Reason)
	case d.address.IsValid():
		return fmt.Sprintf("%s is not allowed at %s (%s)", d.target, d.address, d.decision.Reason)
	}
	return fmt.Sprintf("%s is not allowed (%s)", d.target, d.decision.Reason)
}

// toHostPort reports whether the transfer is allowed by the session, not the rules.
func (t *transfer) toHostPort() bool { return t.request.Decision.Reason == allowlists.ReasonHostPort }

// waiver returns what keeps the transfer open if no rule does. Behind a parent, only
// a transfer that was learned from the start is known to lead to a public address.
func (t *transfer) waiver() allowlists.Waiver {
	if t.session.Learn && t.parent == nil {
		return allowlists.Learning
	}
	if t.allowedByRule.Load() {
		return allowlists.NoWaiver
	}
	return waiverOf(t.request.Decision)
}

// recheck decides the transfer again, with all that it has learnt so far.
func (t *transfer) recheck(rules *allowlists.Set, now time.Time) *denial {
	if t.local != nil {
		return nil
	}
	t.mu.Lock()
	addresses, names := t.addresses, t.names
	t.mu.Unlock()
	if denied := t.session.blocked(t.request.Target, addresses...); denied != nil || t.toHostPort() {
		return denied
	}

	// An approval for a while is a rule that expires, and the transfer ends with it.
	if t.waiver() == allowlists.Approval && rules.Decide(allowlists.Query{Target: t.request.Target, Time: now}).Allowed() {
		t.allowedByRule.Store(true)
	}
	if _, denied := guard(rules, t.waiver(), t.request.Target, addresses, now); denied != nil {
		return denied
	}
	for _, name := range names {
		if decision := rules.Decide(allowlists.Query{Target: name.target, Time: now, Waiver: name.waiver}); !decision.Allowed() {
			return &denial{target: name.target, decision: decision, where: name.where}
		}
		if rules.Decide(allowlists.Query{Target: name.target, Time: now}).Inspect {
			return hiddenRequests(name)
		}
	}
	switch target := t.request.Target; {
	case t.intercepted || !rules.Decide(allowlists.Query{Target: target, Time: now}).Inspect:
		return nil
	case t.httpRequest == nil:
		return &denial{target: target, decision: deniedFor(allowlists.ReasonUninspectable), detail: errOpaque}
	default:
		_, _, denied := t.httpRequest.decide(rules, t.waiver(), target, now)
		return denied
	}
}

// guard returns the addresses at which target may be dialled, or a denial if
// that rules out the target or all of them.
func guard(rules *allowlists.Set, waiver allowlists.Waiver, target allowlists.Target, addresses []address, now time.Time) ([]address, *denial) {
	if decision := rules.Decide(allowlists.Query{Target: target, Time: now, Waiver: waiver}); !decision.Allowed() {
		return nil, &denial{target: target, decision: decision}
	}
	var passed []address
	var first *denial
	for _, addr := range addresses {
		if decision := rules.Decide(allowlists.Query{Target: target, Time: now, Waiver: waiver, Address: &allowlists.Address{IP: addr.ip, Own: addr.own}}); decision.Allowed() {
			passed = append(passed, addr)
		} else if first == nil {
			first = &denial{target: target, decision: decision, address: addr.ip}
		}
	}
	if len(passed) == 0 {
		return nil, first
	}
	return passed, nil
}

// guard puts ips to the guard under the rules in force.
func (t *transfer) guard(ips ...netip.Addr) ([]address, error) {
	server, target := t.session.server, t.request.Target
	for _, ip := range ips {
		if server.isSelf(ip, target.Port()) {
			self := allowlists.Decision{Verdict: allowlists.Denied, Reason: allowlists.ReasonSelf}
			return nil, &denial{target: target, decision: self, address: ip.Unmap()}
		}
	}
	addresses, err := server.classify(ips)
	if err != nil {
		return nil, err
	}
	if denied := t.session.blocked(target, addresses...); denied != nil {
		return nil, denied
	}
	if t.toHostPort() {
		return addresses, nil
	}
	passed, denied := guard(t.session.rules(), t.waiver(), target, addresses, server.now())
	if denied != nil {
		return nil, denied
	}
	return passed, nil
}

// setAddresses tells recheckLoop which addresses are being tried.
func (t *transfer) setAddresses(addresses []address) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.connected {
		t.addresses = addresses
	}
}

// checkConn is the last check before bytes go to a connection, new or pooled: the
// rules may have changed since it was dialled.
func (t *transfer) checkConn(origin *originConn) (err error) {
	var addresses []address
	if t.parent != nil {
		addresses, err = t.guardBehindParent(t.ctx)
	} else {
		addresses, err = t.guard(origin.ip)
	}
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.addresses, t.connected, t.via = addresses, true, origin.ip
	return nil
}

// cause prefers the reason for a cancellation to err, which is then a symptom.
func (t *transfer) cause(err error) error {
	if cause := context.Cause(t.ctx); err != nil && cause != nil {
		return cause
	}
	return err
}

// end completes the transfer's row.
func (t *transfer) end(status int, err error) {
	defer t.session.forget(t)
	t.cancel(nil)
	outcome := Outcome{
		Decision:  t.request.Decision,
		Status:    status,
		BytesUp:   t.up.Load(),
		BytesDown: t.down.Load(),
		Duration:  time.Since(t.started),
		Stray:     cmp.Or(t.request.Stray, t.watcher.Found()),
		Err:       err,
	}
	t.mu.Lock()
	connected := t.connected
	outcome.Address = t.via
	t.mu.Unlock()

	denied, isDenial := errors.AsType[*denial](err)
	switch {
	case errors.Is(err, sniff.ErrBadHello):
		outcome.Decision = deniedFor(allowlists.ReasonServerName)
	case errors.Is(err, sniff.ErrBadHTTP):
		outcome.Decision = deniedFor(allowlists.ReasonHostHeader)
	case errors.Is(err, errUninspectable):
		outcome.Decision = deniedFor(allowlists.ReasonUninspectable)
	case !isDenial:
	case denied.where != "":
		outcome.Err = t.recordInner(denied)
	case connected:
		outcome.Err = fmt.Errorf("closed because %w", err)
	default:
		outcome.Decision, outcome.Address, outcome.Err = denied.decision, denied.address, denied.detail
	}
	outcome.Err = t.session.secrets.ScrubError(outcome.Err)
	t.finish(outcome)
}
