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

// flow is an allowed request, from its committed row to its outcome. It knows
// nothing of how the client arrived.
type flow struct {
	session *session
	request Request
	call    *call // nil for a tunnel
	strays  *secrets.Watcher
	client  net.Conn // only to tell whether it has hung up
	parent  *parent  // nil if the target is dialled directly
	local   net.Conn // to the target, if that is the sandbox itself
	started time.Time
	finish  func(Outcome)

	intercepted bool // it is a tunnel whose requests are flows of their own

	// Cancelling closes whatever the flow has open. The cause goes in its row.
	ctx    context.Context
	cancel context.CancelCauseFunc

	up, down atomic.Int64
	upload   atomic.Pointer[pump] // set once it is relayed
	ruled    atomic.Bool          // it was approved, and an allow rule has taken over

	mu        sync.Mutex
	addresses []address // those that the sweep puts to the guard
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
	target   allowlists.Target
	decision allowlists.Decision
	address  netip.Addr        // valid if it was the guard that refused
	where    allowlists.Reason // set if target is an innerName
	asked    *asked            // set if a request rule refused
	detail   error             // set if the decision does not say it all
}

func deniedFor(reason allowlists.Reason) allowlists.Decision {
	return allowlists.Decision{Verdict: allowlists.Denied, Reason: reason}
}

func (d *denial) Error() string {
	switch {
	case d.detail != nil:
		return fmt.Sprintf("%s is refused (%s): %v", d.target, d.decision.Reason, d.detail)
	case d.asked != nil:
		return fmt.Sprintf("%s is not allowed on %s (%s)", d.asked, d.target, d.decision.Reason)
	case d.where == allowlists.ReasonHostHeader:
		return fmt.Sprintf("the HTTP host %s is not allowed (%s)", d.target.Host(), d.decision.Reason)
	case d.where == allowlists.ReasonServerName:
		return fmt.Sprintf("the TLS server name %s is not allowed (%s)", d.target.Host(), d.decision.Reason)
	case d.address.IsValid():
		return fmt.Sprintf("%s is not allowed at %s (%s)", d.target, d.address, d.decision.Reason)
	}
	return fmt.Sprintf("%s is not allowed (%s)", d.target, d.decision.Reason)
}

// toHostPort reports whether the flow is allowed by the session, not the rules.
func (f *flow) toHostPort() bool { return f.request.Decision.Reason == allowlists.ReasonHostPort }

// waiver returns what keeps the flow open if no rule does. Behind a parent, only
// a flow that was learned from the start is known to lead to a public address.
func (f *flow) waiver() allowlists.Waiver {
	if f.session.Learn && f.parent == nil {
		return allowlists.Learning
	}
	if f.ruled.Load() {
		return allowlists.NoWaiver
	}
	return waiverOf(f.request.Decision)
}

// review decides the flow again, with all that it has learnt so far.
func (f *flow) review(rules *allowlists.Set, now time.Time) *denial {
	if f.local != nil {
		return nil
	}
	f.mu.Lock()
	addresses, names := f.addresses, f.names
	f.mu.Unlock()
	if denied := f.session.barred(f.request.Target, addresses...); denied != nil || f.toHostPort() {
		return denied
	}

	// An approval for a while is a rule that expires, and the flow ends with it.
	if f.waiver() == allowlists.Approval && rules.Decide(allowlists.Query{Target: f.request.Target, Time: now}).Allowed() {
		f.ruled.Store(true)
	}
	if _, denied := guard(rules, f.waiver(), f.request.Target, addresses, now); denied != nil {
		return denied
	}
	for _, name := range names {
		if decision := rules.Decide(allowlists.Query{Target: name.target, Time: now, Waiver: name.waiver}); !decision.Allowed() {
			return &denial{target: name.target, decision: decision, where: name.where}
		}
		if rules.Decide(allowlists.Query{Target: name.target, Time: now}).Inspect {
			return smuggled(name)
		}
	}
	switch target := f.request.Target; {
	case f.intercepted || !rules.Decide(allowlists.Query{Target: target, Time: now}).Inspect:
		return nil
	case f.call == nil:
		return &denial{target: target, decision: deniedFor(allowlists.ReasonUninspectable), detail: errOpaque}
	default:
		_, _, denied := f.call.decide(rules, f.waiver(), target, now)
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
func (f *flow) guard(ips ...netip.Addr) ([]address, error) {
	server, target := f.session.server, f.request.Target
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
	if denied := f.session.barred(target, addresses...); denied != nil {
		return nil, denied
	}
	if f.toHostPort() {
		return addresses, nil
	}
	passed, denied := guard(f.session.rules(), f.waiver(), target, addresses, server.now())
	if denied != nil {
		return nil, denied
	}
	return passed, nil
}

// dialling tells the sweep which addresses are being tried.
func (f *flow) dialling(addresses []address) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.connected {
		f.addresses = addresses
	}
}

// use is the last check before bytes go to a connection, new or pooled: the
// rules may have changed since it was dialled.
func (f *flow) use(origin *originConn) (err error) {
	var addresses []address
	if f.parent != nil {
		addresses, err = f.vet(f.ctx)
	} else {
		addresses, err = f.guard(origin.ip)
	}
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.addresses, f.connected, f.via = addresses, true, origin.ip
	return nil
}

// cause prefers the reason for a cancellation to err, which is then a symptom.
func (f *flow) cause(err error) error {
	if cause := context.Cause(f.ctx); err != nil && cause != nil {
		return cause
	}
	return err
}

// end completes the flow's row.
func (f *flow) end(status int, err error) {
	defer f.session.forget(f)
	f.cancel(nil)
	outcome := Outcome{
		Decision:  f.request.Decision,
		Status:    status,
		BytesUp:   f.up.Load(),
		BytesDown: f.down.Load(),
		Duration:  time.Since(f.started),
		Stray:     cmp.Or(f.request.Stray, f.strays.Found()),
		Err:       err,
	}
	f.mu.Lock()
	connected := f.connected
	outcome.Address = f.via
	f.mu.Unlock()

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
		outcome.Err = f.recordInner(denied)
	case connected:
		outcome.Err = fmt.Errorf("closed because %w", err)
	default:
		outcome.Decision, outcome.Address, outcome.Err = denied.decision, denied.address, denied.detail
	}
	outcome.Err = f.session.secrets.ScrubError(outcome.Err)
	f.finish(outcome)
}
