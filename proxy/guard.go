package proxy

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"sbx/allowlists"
	"sbx/internal/hostaddr"
)

// The address guard judges the addresses to which an allowed name leads: before a
// dial, before a pooled connection is used, and for as long as a transfer lasts.

// allowedAddresses returns those at which target may be dialled, or a denial if
// that rules out the target or all of them.
func allowedAddresses(rules *allowlists.Set, waiver allowlists.Waiver, target allowlists.Target, addresses []allowlists.Address, now time.Time) ([]allowlists.Address, *denial) {
	query := allowlists.Query{Target: target, Time: now, Waiver: waiver}
	if decision := rules.Decide(query); !decision.Allowed() {
		return nil, &denial{target: target, decision: decision}
	}
	var passed []allowlists.Address
	var first *denial
	for _, addr := range addresses {
		query.Address = &addr
		if decision := rules.Decide(query); decision.Allowed() {
			passed = append(passed, addr)
		} else if first == nil {
			first = &denial{target: target, decision: decision, address: addr.IP}
		}
	}
	if len(passed) == 0 {
		return nil, first
	}
	return passed, nil
}

// guard returns those of ips that the transfer may use under the rules in force.
func (t *transfer) guard(ips ...netip.Addr) ([]allowlists.Address, error) {
	server, target := t.session.server, t.request.Target
	for _, ip := range ips {
		if server.isSelf(ip, target.Port()) {
			self := deniedFor(allowlists.ReasonSelf)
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
	passed, denied := allowedAddresses(t.session.rules(), t.waiver(), target, addresses, server.now())
	if denied != nil {
		return nil, denied
	}
	return passed, nil
}

// setAddresses tells recheckLoop which addresses are being tried.
func (t *transfer) setAddresses(addresses []allowlists.Address) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.connected {
		t.addresses = addresses
	}
}

// checkConn is the last check before bytes go to a connection, new or pooled: the
// rules may have changed since it was dialled.
func (t *transfer) checkConn(origin *originConn) (err error) {
	var addresses []allowlists.Address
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

// ensurePublic refuses a learned name unless the transfer leads to public addresses
// only. A parent may pick any of a name's addresses, so all of them count.
func (t *transfer) ensurePublic(ctx context.Context, learned allowlists.Target) ([]allowlists.Address, error) {
	t.mu.Lock()
	ips := []netip.Addr{t.via}
	t.mu.Unlock()
	if t.parent != nil {
		var err error
		if ips, err = t.resolveBehindParent(ctx); err != nil {
			return nil, err
		}
	}
	server := t.session.server
	addresses, err := server.classify(ips)
	if err != nil {
		return nil, err
	}
	rules, now := t.session.rules(), server.now()
	for one := range slices.Chunk(addresses, 1) {
		if _, denied := allowedAddresses(rules, allowlists.Learning, learned, one, now); denied != nil {
			return nil, denied
		}
	}
	return addresses, nil
}

// blocked returns a denial if the session blocks target by its name, or at any of
// the addresses.
func (s *session) blocked(target allowlists.Target, addresses ...allowlists.Address) *denial {
	if s.Block == nil {
		return nil
	}
	if len(addresses) == 0 {
		addresses = []allowlists.Address{{}}
	}
	for _, addr := range addresses {
		if why, err := s.Block(target, addr); err != nil {
			return &denial{target: target, decision: deniedFor(why), address: addr.IP, detail: err}
		}
	}
	return nil
}

// isSelf reports whether dialling ip would lead back to this proxy.
func (s *Server) isSelf(ip netip.Addr, port uint16) bool {
	if s.Self == nil {
		return false
	}
	self := func(ip netip.Addr) bool { return s.Self(netip.AddrPortFrom(ip, port)) }
	ip = ip.Unmap().WithZone("")
	return self(ip) || ip.IsUnspecified() && (self(loopback4) || self(loopback6)) // where the kernel sends it
}

// ownCache keeps this host's addresses briefly.
type ownCache struct {
	mu   sync.Mutex
	ips  []netip.Addr
	time time.Time
}

// classify marks those of ips that lead back to this host.
func (s *Server) classify(ips []netip.Addr) ([]allowlists.Address, error) {
	own, err := s.ownAddresses()
	if err != nil {
		return nil, gatewayFailure(fmt.Errorf("the address guard cannot list this host's addresses: %w", err), reasonLookupFailed, reasonLookupFailed)
	}
	isOwn := func(ip netip.Addr) bool {
		return slices.ContainsFunc(own, func(o netip.Addr) bool { return o.Unmap() == ip })
	}
	addresses := make([]allowlists.Address, len(ips))
	for i, ip := range ips {
		ip = ip.Unmap()
		addresses[i] = allowlists.Address{IP: ip, Own: isOwn(ip.WithZone("")) || slices.ContainsFunc(allowlists.EmbeddedIPv4(ip), isOwn)}
	}
	return addresses, nil
}

func (s *Server) ownAddresses() ([]netip.Addr, error) {
	c, now := &s.own, s.now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !fresh(c.time, now, ownLifetime) {
		list := s.OwnAddresses
		if list == nil {
			list = hostaddr.List
		}
		ips, err := list()
		if err != nil {
			return nil, err
		}
		c.ips, c.time = ips, now
	}
	return c.ips, nil
}
