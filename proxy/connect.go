package proxy

import (
	"context"
	"net"

	"sbx/allowlists"
)

const connectionEstablished = "HTTP/1.1 200 Connection established\r\n\r\n"

// serve hands a new client of the proxy to net/http.
func (front *front) serve(conn net.Conn, leave func()) {
	g := front.session.newGuest(conn, nil)
	g.used, g.leave = context.AfterFunc(front.session.accepting, func() { conn.Close() }), leave
	g.seat(front.http)
}

// openTunnel admits a CONNECT and dials for it. There is no origin if the transfer
// is intercepted.
func (s *session) openTunnel(target allowlists.Target, client net.Conn) (*transfer, net.Conn, *failure) {
	t, refused := s.admit(Request{Kind: KindConnect, Target: target}, client, nil)
	if refused != nil || t.intercepted {
		return t, nil, refused
	}
	origin, err := t.connect()
	if err != nil {
		failed := t.failureFor(err)
		t.end(failed.status, failed)
		return nil, nil, failed
	}
	return t, origin, nil
}

// serveTunnel answers a CONNECT that is open, and goes on as relay does.
func (t *transfer) serveTunnel(client *caller, origin net.Conn, done func(error)) {
	if greeting := []byte(connectionEstablished); t.intercepted {
		done(t.intercept(client, greeting))
	} else {
		t.relay(client, origin, greeting, done)
	}
}
