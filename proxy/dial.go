package proxy

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"
)

const (
	// keepAlive is short enough for address translators that forget a quiet
	// connection after a minute.
	keepAlive = 30 * time.Second

	// attemptDelay is an address's head start over the next (RFC 8305).
	attemptDelay = 250 * time.Millisecond
	maxAttempts  = 16
)

// originConn is a connection to an address that passed the guard, or else to a
// parent, and then without ip.
type originConn struct {
	net.Conn
	ip netip.Addr
}

func (c *originConn) CloseWrite() error { return closeWrite(c.Conn) }

// dial resolves the transfer's target and connects to an answer that passes the
// guard, or else to its parent. It is the only way out. The caller must call
// checkConn before it sends.
func (t *transfer) dial() (*originConn, error) {
	server, target := t.session.server, t.request.Target
	ctx, cancel := context.WithTimeout(t.ctx, server.dialTimeout())
	defer cancel()

	if t.parent != nil {
		if _, err := t.guardBehindParent(ctx); err != nil {
			return nil, err
		}
		return t.dialParent(ctx)
	}
	ips, err := t.resolve(ctx)
	if err != nil {
		return nil, err
	}
	addresses, err := t.guard(ips...)
	if err != nil {
		return nil, err
	}
	t.setAddresses(addresses)
	origin, err := dialFirst(ctx, interleave(addresses), func(ctx context.Context, ip netip.Addr) (net.Conn, error) {
		// A later attempt starts seconds after the guard spoke.
		if len(addresses) > 1 {
			if _, err := t.guard(ip); err != nil {
				return nil, err
			}
		}
		return server.dial(ctx, netip.AddrPortFrom(ip, target.Port()))
	})
	if err != nil {
		return nil, gatewayFailure(fmt.Errorf("cannot connect to %s: %w", target, err), reasonDialFailed, reasonDialTimeout)
	}
	return origin, nil
}

// connect is dial and checkConn, for a transfer with a connection of its own.
func (t *transfer) connect() (net.Conn, error) {
	if t.local != nil {
		return t.local, nil
	}
	origin, err := t.dial()
	if err != nil {
		return nil, err
	}
	if t.parent != nil {
		err = t.openTunnel(origin.Conn)
	}
	if err == nil {
		err = t.checkConn(origin)
	}
	if err != nil {
		origin.Close()
		return nil, err
	}
	return origin.Conn, nil
}

// isSelf reports whether setAddresses ip would lead back to this proxy.
func (s *Server) isSelf(ip netip.Addr, port uint16) bool {
	if s.Self == nil {
		return false
	}
	self := func(ip netip.Addr) bool { return s.Self(netip.AddrPortFrom(ip, port)) }
	ip = ip.Unmap().WithZone("")
	return self(ip) || ip.IsUnspecified() && (self(loopback4) || self(loopback6)) // where the kernel sends it
}

func (s *Server) dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	if s.Dial != nil {
		return s.Dial(ctx, addr)
	}
	// DialTCP would bind first, and so use up a port for all destinations.
	dialer := net.Dialer{KeepAlive: keepAlive}
	return dialer.DialContext(ctx, "tcp", addr.String())
}

// interleave orders addresses so that the two families take turns, beginning
// with the resolver's first choice. One broken family then costs one delay.
func interleave(addresses []address) []netip.Addr {
	var families [2][]netip.Addr
	for _, addr := range addresses {
		if addr.ip.Is4() == addresses[0].ip.Is4() {
			families[0] = append(families[0], addr.ip)
		} else {
			families[1] = append(families[1], addr.ip)
		}
	}
	var ips []netip.Addr
	for i := 0; len(ips) < min(len(addresses), maxAttempts); i++ {
		for _, family := range families {
			if i < len(family) {
				ips = append(ips, family[i])
			}
		}
	}
	return ips[:min(len(ips), maxAttempts)]
}

// dialFirst dials ips in order, starting the next when one fails or is slow, and
// returns the first connection made. No attempt outlives it.
func dialFirst(ctx context.Context, ips []netip.Addr, dial func(context.Context, netip.Addr) (net.Conn, error)) (*originConn, error) {
	if len(ips) == 1 {
		conn, err := dial(ctx, ips[0])
		if err != nil {
			return nil, err
		}
		return &originConn{conn, ips[0]}, nil
	}

	type result struct {
		originConn
		err error
	}
	results := make(chan result)
	running := 0
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		for range running {
			if late := <-results; late.err == nil {
				late.Close()
			}
		}
	}()

	var err error
	for len(ips) > 0 || running > 0 {
		var next <-chan time.Time
		if len(ips) > 0 {
			go func(ip netip.Addr) {
				conn, err := dial(ctx, ip)
				results <- result{originConn{conn, ip}, err}
			}(ips[0])
			ips, next = ips[1:], time.After(attemptDelay)
			running++
		}
		select {
		case <-next:
		case r := <-results:
			running--
			if r.err == nil {
				return &r.originConn, nil
			}
			// The last error says most: the first is often just "no IPv6 here".
			err = r.err
		}
	}
	return nil, err
}
