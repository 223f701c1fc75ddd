package allowlists

import (
	"net/netip"
	"time"
)

// A Query asks whether a target may be reached. A target with a port is a
// connection, and one without is the look-up of a name.
type Query struct {
	Target Target
	Time   time.Time // for expiry; zero means now
	Waiver Waiver

	Address *Address // if set, also judge dialling Target at this address
	Request *Request // if set, also judge this HTTP request to Target
}

// An Address is one that a target resolved to.
type Address struct {
	IP  netip.Addr
	Own bool // it belongs to this machine, which makes it private
}

// A Request is the part of an HTTP request that rules can name.
type Request struct {
	Method string
	Path   Path
}

// A Waiver lets a target pass that no rule settles, as learn mode and ask mode
// do. It overrides no deny rule, nor the address guard, nor the methods and paths of
// an allow rule that has expired.
type Waiver uint8

// The waivers.
const (
	NoWaiver Waiver = iota
	Learning        // public addresses only, whatever address rules there are
	Approval        // as good as an allow rule without Private
)

// Decide answers q in up to three steps, and stops at the first denial.
//
// The target: a deny rule beats every allow rule. Among rules of one kind the
// most specific gets the credit, by host first and then by port. A look-up is
// allowed if its name is allowed on some port. A rule that allows some requests
// allows the connection, and one that denies some does not deny it: see
// [Decision.Inspect].
//
// The address: deny rules for addresses hold here too. A private address needs
// an address rule, or Private on a live allow rule for the target. A link-local
// one needs an address rule.
//
// The request: allow rules add up, a deny rule always holds, and a waiver changes
// neither. Where servers differ on the meaning of a path, the request passes only
// if it would in each meaning. A denial for [ReasonRequest] has the deny rule
// that matches, or else an allow rule for the target that does not.
func (s *Set) Decide(q Query) Decision {
	if q.Time.IsZero() {
		q.Time = time.Now()
	}
	m := s.match(q.Target, q.Time)
	d := m.decision()
	if d.Unsettled() && q.Waiver != NoWaiver {
		d = s.waive(q, d)
	}
	if d.Allowed() && q.Address != nil {
		d = s.decideAddress(q, m, d)
	}
	if d.Allowed() && q.Request != nil && m.needsInspection() {
		d = s.decideRequest(q, d, m)
	}
	d.Inspect = m.needsInspection()
	return d
}

// waive applies q's waiver to d, which is unsettled.
func (s *Set) waive(q Query, d Decision) Decision {
	t := q.Target
	if t.Local() || isFakeIP(t.addr) {
		return denied(ReasonPrivateAddress, nil)
	}
	waived := Decision{Verdict: Learned, Reason: d.Reason}
	if q.Waiver == Approval {
		waived = Decision{Verdict: Allowed, Reason: ReasonApproved}
	}
	if t.addr.IsValid() {
		q.Address = &Address{IP: t.addr}
		return s.decideAddress(q, matches{}, waived)
	}
	return waived
}

// isFakeIP reports whether addr is in 198.18.0.0/15. Sandboxes and VPN tools
// hand those out for names, so a bare one could lead to any host.
func isFakeIP(addr netip.Addr) bool {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18}), 15).Contains(addr)
}
