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

// openTunnel admits a CONNECT and dials for it. There is no origin if the flow
// is intercepted.
func (s *session) openTunnel(target allowlists.Target, client net.Conn) (*flow, net.Conn, *failure) {
	f, refused := s.admit(Request{Kind: KindConnect, Target: target}, client, nil)
	if refused != nil || f.intercepted {
		return f, nil, refused
	}
	origin, err := f.connect()
	if err != nil {
		failed := f.explain(err)
		f.end(failed.status, failed)
		return nil, nil, failed
	}
	return f, origin, nil
}

// serveTunnel answers a CONNECT that is open, and goes on as relay does.
func (f *flow) serveTunnel(client *caller, origin net.Conn, done func(error)) {
	if greeting := []byte(connectionEstablished); f.intercepted {
		done(f.intercept(client, greeting))
	} else {
		f.relay(client, origin, greeting, done)
	}
}
