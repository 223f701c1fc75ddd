package proxy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/proxy/internal/sniff"
)

// serveCaptured serves a connection that the sandbox's kernel redirected.
func (s *session) serveCaptured(conn net.Conn, leave func()) {
	destination := s.server.destination
	if destination == nil {
		destination = originalDestination
	}
	to, err := destination(conn)
	target, badTarget := allowlists.ParseTarget(to.String(), 0)
	// A connection that was not redirected has the listener as its destination.
	if err != nil || badTarget != nil || to == addrPort(conn.LocalAddr()) || to.Addr().IsLoopback() {
		reset(conn)
		leave()
		return
	}
	s.carry(&caller{Conn: conn}, target, leave)
}

// serveHostPort serves a connection to a port that stands for the host's.
func (s *session) serveHostPort(conn net.Conn, leave func()) {
	s.carry(&caller{Conn: conn}, localhost(addrPort(conn.LocalAddr()).Port()), leave)
}

func localhost(port uint16) allowlists.Target {
	name, _ := allowlists.ParseName("localhost") // which is one
	return name.WithPort(port)
}

// carry takes a client that thinks it is connected to target already.
func (s *session) carry(client *caller, target allowlists.Target, leave func()) {
	t, refused := s.admit(Request{Kind: KindTCP, Target: target}, client, nil)
	if refused != nil {
		client.refuse(s.ctx, refused)
		leave()
		return
	}
	done := func(err error) {
		t.end(0, err)
		leave()
	}
	if t.intercepted {
		done(t.intercept(client, nil))
		return
	}
	origin, err := t.connectFor(client)
	if err != nil {
		failed := t.failureFor(err)
		t.end(0, failed)
		client.refuse(s.ctx, failed)
		leave()
		return
	}
	t.relay(client, origin, nil, done)
}

// connectFor is connect, but gets plain HTTP through a parent that opens no
// tunnel to its port. Squid, as it comes, opens them to port 443 only.
func (t *transfer) connectFor(client *caller) (net.Conn, error) {
	if t.parent == nil {
		return t.connect()
	}
	timeout := sniff.Delay
	if t.request.Target.Port() == 80 {
		if client.speaksHTTP(t.ctx, sniff.Delay) {
			return t.connectToFront()
		}
		timeout = t.session.server.clientTimeout() // browsers connect ahead of need
	}
	origin, err := t.connect()
	if failed, ok := errors.AsType[*failure](err); ok && failed.reason == reasonParentRefused && client.speaksHTTP(t.ctx, timeout) {
		return t.connectToFront()
	}
	return origin, err
}

// caller is a client that does not know of the proxy.
type caller struct {
	net.Conn
	early []byte // read, and not yet passed on
}

// speaksHTTP waits for the client's first line, for as long as timeout lasts.
func (c *caller) speaksHTTP(ctx context.Context, timeout time.Duration) bool {
	// If these fail, so does the read.
	_ = c.SetReadDeadline(time.Now().Add(timeout))
	defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	defer onCancel(ctx, func() { _ = c.SetReadDeadline(longAgo) })()
	for {
		if yes, known := sniff.StartsHTTP1(c.early); known {
			return yes
		}
		c.early = slices.Grow(c.early, 4096)
		n, err := c.Read(c.early[len(c.early):cap(c.early)])
		if c.early = c.early[:len(c.early)+n]; err != nil || len(c.early) > 2*maxHeaderBytes {
			return false
		}
	}
}

// refuse tells the client of a failure in the best way that it understands.
func (c *caller) refuse(ctx context.Context, failed *failure) {
	defer onCancel(ctx, func() { c.Close() })()
	if !c.speaksHTTP(ctx, sniff.Delay) {
		reset(c.Conn)
		return
	}
	hangUpWith(c.Conn, failed)
}

func hangUpWith(conn net.Conn, failed *failure) {
	failed.send(conn)
	conn.Close()
}

// send writes t to a bare connection, as its last response.
func (f *failure) send(conn net.Conn) {
	resp := f.response() //nolint:bodyclose // Write closes it
	resp.ProtoMajor, resp.ProtoMinor, resp.Close = 1, 1, true

	// A client that has left needs no answer.
	_ = conn.SetDeadline(time.Now().Add(lingerTimeout))
	out := bufio.NewWriter(conn)
	_ = resp.Write(out)
	_ = out.Flush()
	_ = closeWrite(conn)
	_, _ = io.Copy(io.Discard, conn) // or closing would reset the connection
}
