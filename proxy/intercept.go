package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/proxy/internal/sniff"
)

const (
	alpnHTTP1 = "http/1.1"
	alpnHTTP2 = "h2"

	// rejectionWindow is how soon after the handshake a client's leaving is taken
	// for a rejection. Node checks a certificate only then, and sends no alert.
	rejectionWindow = time.Second
)

var (
	errUninspectable = errors.New("closed because this host has request rules or a secret, and sbx cannot read what the client sent")
	errNoCA          = hint.With(errors.New("it has request rules or a secret, and this client trusts no certificate authority of sbx's"),
		"run the client with `sbx run`")
)

func uninspectable(why string) error { return fmt.Errorf("%w: %s", errUninspectable, why) }

// mustIntercept reports whether only requests that the proxy has read may reach target.
func (s *session) mustIntercept(rules *allowlists.Set, target allowlists.Target, now time.Time) bool {
	return rules.Decide(allowlists.Query{Target: target, Time: now}).Inspect || s.secrets.Intercepts(target)
}

// checkTunnel reports whether a tunnel that has been decided is intercepted, or
// why it is refused.
func (s *session) checkTunnel(rules *allowlists.Set, req Request) (intercepted bool, denied *denial) {
	switch {
	case !req.Decision.Allowed():
		return false, &denial{target: req.Target, decision: req.Decision}
	case req.Decision.Reason == allowlists.ReasonHostPort:
		intercepted = s.secrets.Intercepts(req.Target)
	default:
		intercepted = s.mustIntercept(rules, req.Target, req.Time)
	}
	if intercepted && s.CA == nil {
		return false, &denial{target: req.Target, decision: deniedFor(allowlists.ReasonUninspectable), detail: errNoCA}
	}
	return intercepted, nil
}

// intercept serves a tunnel's client in the origin's place, until either ends.
// Nothing is dialled for the tunnel: each request in it is a transfer of its own.
// goproxy's interception is not used, since it starts only from its own CONNECT.
func (t *transfer) intercept() error {
	client := t.client
	defer onCancel(t.ctx, func() { client.Close() })()
	t.mu.Lock()
	t.connected = true
	t.mu.Unlock()

	if greeting := client.greeting(); len(greeting) > 0 {
		if _, err := client.Write(greeting); err != nil {
			return t.cause(err)
		}
	}
	inner, secure, err := t.unwrap()
	if inner == nil {
		return t.cause(err)
	}
	(&interceptor{tunnel: t, secure: secure}).serve(inner)
	return context.Cause(t.ctx)
}

// unwrap takes off the client's TLS, if any, and waits for HTTP to begin. It
// returns nil, with or without an error, if that does not happen.
func (t *transfer) unwrap() (inner *clientConn, secure bool, err error) {
	switch client := t.client; {
	case client.speaksHTTP(t.ctx, t.session.server.clientTimeout()):
		return &clientConn{Conn: client}, false, nil
	case len(client.peeked) == 0:
		return nil, false, nil
	case !sniff.StartsTLS(client.peeked):
		return nil, false, uninspectable("it is neither TLS nor HTTP/1")
	}
	conn, err := t.handshake()
	if err != nil {
		return nil, false, err
	}
	inner, since := &clientConn{Conn: conn}, time.Now()
	switch {
	case inner.speaksHTTP(t.ctx, idleTimeout):
		inner.belowTLS = conn.NetConn().(*batchConn)
		return inner, true, nil
	case conn.ConnectionState().NegotiatedProtocol == alpnHTTP2 && sniff.StartsHTTP2(inner.peeked):
		return inner, true, nil
	case len(inner.peeked) > 0:
		return nil, false, uninspectable("what is inside the TLS is not HTTP")
	case time.Since(since) < rejectionWindow:
		return nil, false, errors.New("the client left without a request, and may have rejected sbx's certificate")
	}
	return nil, false, nil
}

// handshake shows the client a certificate for the tunnel's host.
func (t *transfer) handshake() (*tls.Conn, error) {
	s, client, target := t.session, t.client, t.request.Target
	var greeted bool
	var refused error
	conn := tls.Server(&batchConn{Conn: client}, &tls.Config{
		NextProtos:             []string{alpnHTTP2, alpnHTTP1},
		SessionTicketsDisabled: true, // their key would not outlive the tunnel
		GetCertificate: func(hello *tls.ClientHelloInfo) (certificate *tls.Certificate, _ error) {
			if refused = t.checkOwnName(hello.ServerName); refused == nil {
				certificate, refused = s.CA.certificate(target.Host())
			}
			greeted = true
			return certificate, refused
		},
	})
	// If these fail, so does the handshake.
	_ = client.SetDeadline(time.Now().Add(s.server.clientTimeout()))
	defer func() { _ = client.SetDeadline(time.Time{}) }()

	switch err := conn.Handshake(); {
	case err == nil:
		return conn, nil
	case refused != nil:
		return nil, refused
	case !greeted:
		return nil, uninspectable("its ClientHello is malformed, or offers neither HTTP nor a current version of TLS")
	default:
		return nil, fmt.Errorf("the client rejected sbx's certificate for %s, or left during the handshake (%s)", target.Host(), alertIn(err))
	}
}

// alertIn names what ended a handshake, and quotes none of the peer's bytes.
func alertIn(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err.Error()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "the connection was closed early"
	}
	return "the TLS protocol was broken"
}

// checkOwnName refuses any server name but the tunnel's host.
func (t *transfer) checkOwnName(serverName string) error {
	if serverName == "" {
		return nil
	}
	name, err := sniff.ParseServerName(serverName, t.request.Target.Port())
	if err != nil {
		return err
	}
	if name = t.session.fakeIPs.restoreName(name); name != t.request.Target {
		return t.mismatch(name, allowlists.ReasonServerName)
	}
	return nil
}

// mismatch is the denial for another host's name in an intercepted tunnel.
func (t *transfer) mismatch(name allowlists.Target, where allowlists.Reason) *denial {
	return &denial{
		target: name, where: where, decision: deniedFor(where),
		detail: fmt.Errorf("this connection is to %s, and may name no other host", t.request.Target),
	}
}
