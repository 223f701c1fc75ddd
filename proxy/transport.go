package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"sbx/internal/hint"
)

// transports are one session's connections to origins. No address that a transport
// passes to its dialer is parsed again: it is the transfer's target or parent.
type transports struct {
	plain *http.Transport
	local *http.Transport // takes the connection that a transfer to the sandbox itself has

	// An origin is offered HTTP/2 only for a client that speaks it.
	http1, http2 *http.Transport
}

func newTransports(server *Server) transports {
	p := transports{newTransport(), newTransport(), newTransport(), newTransport()}
	p.local.DisableKeepAlives = true
	p.local.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return exchangeOf(ctx).transfer.local, nil }
	p.plain.Proxy = func(r *http.Request) (*url.URL, error) {
		return exchangeOf(r.Context()).transfer.parent.proxyURL(), nil
	}
	p.plain.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		origin, err := exchangeOf(ctx).transfer.dial()
		if err != nil {
			return nil, err
		}
		return origin, nil
	}

	roots := sync.OnceValues(server.rootCAs)
	p.http1.DialTLSContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return exchangeOf(ctx).transfer.dialTLS(roots, alpnHTTP1)
	}
	p.http2.DialTLSContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return exchangeOf(ctx).transfer.dialTLS(roots, alpnHTTP2, alpnHTTP1)
	}
	p.http2.ForceAttemptHTTP2 = true
	p.http2.HTTP2 = &http.HTTP2Config{SendPingTimeout: keepAlive} // or a dead connection would take every request
	return p
}

func newTransport() *http.Transport {
	return &http.Transport{
		DisableCompression:     true,
		MaxIdleConns:           256,
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        30 * time.Second,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: 1 << 20,
	}
}

func (p transports) pick(t *transfer, http2 bool) *http.Transport {
	switch {
	case t.local != nil:
		return p.local
	case !t.httpRequest.secure:
		return p.plain
	case http2:
		return p.http2
	}
	return p.http1
}

// rootCAs returns nil for the system's.
func (s *Server) rootCAs() (*x509.CertPool, error) {
	if s.RootCAs == nil {
		return nil, nil
	}
	return s.RootCAs()
}

// extendRoots returns a copy of roots, or of the system's, with those in pem.
func extendRoots(roots *x509.CertPool, pem []byte) (_ *x509.CertPool, err error) {
	if roots == nil {
		if roots, err = x509.SystemCertPool(); err != nil {
			return nil, err
		}
	}
	roots = roots.Clone()
	roots.AppendCertsFromPEM(pem)
	return roots, nil
}

// dialTLS returns a connection whose origin has proved to be the transfer's target.
func (t *transfer) dialTLS(roots func() (*x509.CertPool, error), protocols ...string) (net.Conn, error) {
	target := t.request.Target
	trusted, err := roots()
	if more := t.session.secrets.RootCAs(target); err == nil && more != nil {
		trusted, err = extendRoots(trusted, more)
	}
	if err != nil {
		return nil, newFailure(http.StatusBadGateway, reasonOriginCertificate, fmt.Errorf("cannot verify %s: %w", target, err))
	}
	origin, err := t.dialTarget()
	if err != nil {
		return nil, err
	}
	// HTTP/2 may not yet count a connection as idle when the session ends.
	origin.unwatch = context.AfterFunc(t.session.ctx, func() { origin.Conn.Close() })

	ctx, cancel := context.WithTimeout(t.ctx, t.session.server.dialTimeout())
	defer cancel()
	conn := tls.Client(origin, &tls.Config{ServerName: target.Host(), RootCAs: trusted, NextProtos: protocols})
	if err = conn.HandshakeContext(ctx); err == nil {
		return conn, nil
	}
	origin.Close()
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, newFailure(http.StatusBadGateway, reasonOriginCertificate, hint.With(
			fmt.Errorf("the certificate of %s cannot be verified, so nothing was sent: %s", target, clip(bad.Err.Error(), maxLoggedPath)),
			"if it comes from an authority of your own, name that in SSL_CERT_FILE or NODE_EXTRA_CA_CERTS outside the sandbox"))
	}
	if ctx.Err() == nil {
		err = errors.New(alertIn(err))
	}
	return nil, gatewayFailure(fmt.Errorf("no TLS handshake with %s: %w", target, err), reasonOriginFailed, reasonDialTimeout)
}

// originOf returns what a transport's connection was made from.
func originOf(conn net.Conn) *originConn {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	return conn.(*originConn)
}

func (p transports) closeIdle() {
	p.plain.CloseIdleConnections()
	p.http1.CloseIdleConnections()
	p.http2.CloseIdleConnections()
}
