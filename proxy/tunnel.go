package proxy

import (
	"net"
	"net/http"
)

// serveTunnel serves a CONNECT or a captured connection, from the decision on.
// It owns client, and may return while the tunnel is still open.
func (s *session) serveTunnel(client *clientConn, req Request) {
	t, refused := s.admit(req, client, nil)
	if refused != nil {
		client.refuse(s.ctx, refused)
		return
	}
	if t.request.Intercepted {
		t.finish(http.StatusOK, t.intercept())
		client.release()
		return
	}
	origin, err := t.connect()
	if err != nil {
		failed := t.failureFor(err)
		t.finish(failed.status, failed)
		client.refuse(s.ctx, failed)
		return
	}
	t.relay(origin, http.StatusOK, client.greeting())
}

// connect returns the origin's end of a tunnel.
func (t *transfer) connect() (net.Conn, error) {
	switch {
	case t.local != nil:
		return t.local, nil
	case t.parent != nil && t.client.captured:
		return t.connectCapturedViaParent()
	}
	return t.dialTunnel()
}

// dialTunnel returns a connection to the target that has had its last check.
func (t *transfer) dialTunnel() (net.Conn, error) {
	origin, err := t.dialTarget()
	if err != nil {
		return nil, err
	}
	if err := t.checkConn(origin); err != nil {
		origin.Close()
		return nil, err
	}
	return origin.Conn, nil
}
