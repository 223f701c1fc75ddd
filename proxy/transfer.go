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

var errUninspected = errors.New("it has request rules now, and this tunnel was opened without them")

// A transfer is an allowed request or tunnel, from its committed row to its outcome.
type transfer struct {
	session     *session
	request     Request
	httpRequest *httpRequest // nil for a tunnel
	client      *clientConn
	parent      *parent          // nil if the target is dialled directly
	local       net.Conn         // to the target, if that is the sandbox itself
	watcher     *secrets.Watcher // for placeholders in what the client sends
	started     time.Time
	finishRow   func(Outcome)

	// Cancelling closes whatever the transfer has open. The cause goes in its row.
	ctx    context.Context
	cancel context.CancelCauseFunc

	up, down      atomic.Int64
	upload        atomic.Pointer[pump] // set once it is relayed
	allowedByRule atomic.Bool          // it was approved, and an allow rule has taken over

	mu         sync.Mutex
	addresses  []allowlists.Address // those that recheckLoop puts to the guard
	connected  bool
	via        netip.Addr // the address that is connected; invalid through a parent
	names      []innerName
	retryAt    time.Time
	reported   int64 // bytes that the row has
	reportedAt time.Time
	finished   bool
}

// reportProgress puts the bytes so far in the row, so that they survive a kill.
// A trickle is reported less often than a flow.
func (t *transfer) reportProgress() {
	const flow, trickleInterval = 64 << 10, 2 * time.Second
	t.mu.Lock()
	defer t.mu.Unlock()
	up, down := t.up.Load(), t.down.Load()
	if added := up + down - t.reported; !t.finished && (added >= flow || added > 0 && time.Since(cmp.Or(t.reportedAt, t.started)) >= trickleInterval) {
		t.reported, t.reportedAt = up+down, time.Now()
		t.finishRow(Outcome{Decision: t.request.Decision, BytesUp: up, BytesDown: down, Open: true})
	}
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

// recheck decides the transfer again, with the addresses and names seen so far.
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

	// A timed approval is a rule that expires, and the transfer ends with it.
	if t.waiver() == allowlists.Approval && rules.Decide(allowlists.Query{Target: t.request.Target, Time: now}).Allowed() {
		t.allowedByRule.Store(true)
	}
	if _, denied := allowedAddresses(rules, t.waiver(), t.request.Target, addresses, now); denied != nil {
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
	case t.request.Intercepted || !rules.Decide(allowlists.Query{Target: target, Time: now}).Inspect:
		return nil
	case t.httpRequest == nil:
		return &denial{target: target, decision: deniedFor(allowlists.ReasonUninspectable), detail: errUninspected}
	default:
		_, _, denied := t.httpRequest.decide(rules, t.waiver(), target, now)
		return denied
	}
}

// cause prefers the reason for a cancellation to err, which is then a symptom.
func (t *transfer) cause(err error) error {
	if cause := context.Cause(t.ctx); err != nil && cause != nil {
		return cause
	}
	return err
}

// finish completes the transfer's row. status is what the client was sent.
func (t *transfer) finish(status int, err error) {
	defer t.session.forget(t)
	t.cancel(nil)
	if t.request.Kind == KindTCP {
		status = 0 // its client never made a request of the proxy
	}
	outcome := Outcome{
		Decision:    t.request.Decision,
		Status:      status,
		BytesUp:     t.up.Load(),
		BytesDown:   t.down.Load(),
		Duration:    time.Since(t.started),
		Misdirected: cmp.Or(t.request.Misdirected, t.watcher.Found()),
		Err:         err,
	}
	t.mu.Lock()
	connected := t.connected
	outcome.Address, outcome.RetryAt, t.finished = t.via, t.retryAt, true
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
	t.finishRow(outcome)
}
