package proxy

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"sbx/allowlists"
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
// parent. For a parent, ip is invalid.
type originConn struct {
	net.Conn
	ip      netip.Addr
	unwatch func() bool // if set, it stops the session's end from closing the connection
}

func (c *originConn) Close() error {
	if c.unwatch != nil {
		c.unwatch()
	}
	return c.Conn.Close()
}

func (c *originConn) CloseWrite() error { return closeWrite(c.Conn) }
func (c *originConn) NetConn() net.Conn { return c.Conn }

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
		// A later attempt starts seconds later, when the rules may have changed.
		if len(addresses) > 1 {
			if _, err := t.guard(ip); err != nil {
				return nil, err
			}
		}
		return server.dialAddress(ctx, netip.AddrPortFrom(ip, target.Port()))
	})
	if err != nil {
		return nil, gatewayFailure(fmt.Errorf("cannot connect to %s: %w", target, err), reasonDialFailed, reasonDialTimeout)
	}
	return origin, nil
}

// dialTarget dials, and if that reached a parent proxy, asks it for a tunnel to the target.
func (t *transfer) dialTarget() (*originConn, error) {
	origin, err := t.dial()
	if err != nil || t.parent == nil {
		return origin, err
	}
	if err := t.openParentTunnel(origin.Conn); err != nil {
		origin.Close()
		return nil, err
	}
	return origin, nil
}

func (s *Server) dialAddress(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	if s.Dial != nil {
		return s.Dial(ctx, addr)
	}
	// DialTCP would bind first, and so use up a port for all destinations.
	dialer := net.Dialer{KeepAlive: keepAlive}
	return dialer.DialContext(ctx, "tcp", addr.String())
}

// interleave orders addresses so that the two families take turns, beginning
// with the resolver's first choice. One broken family then costs one delay.
func interleave(addresses []allowlists.Address) []netip.Addr {
	var families [2][]netip.Addr
	for _, addr := range addresses {
		if addr.IP.Is4() == addresses[0].IP.Is4() {
			families[0] = append(families[0], addr.IP)
		} else {
			families[1] = append(families[1], addr.IP)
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
		return &originConn{Conn: conn, ip: ips[0]}, nil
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
				results <- result{originConn{Conn: conn, ip: ip}, err}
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
