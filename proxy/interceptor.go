package proxy

import (
	"errors"
	"net/http"
	"strings"
	"sync"

	"sbx/allowlists"
	"sbx/proxy/internal/sniff"
)

var errNestedTunnel = errors.New("it has request rules or a secret, so a connection to it cannot carry another")

// An interceptor handles the requests inside one intercepted tunnel.
type interceptor struct {
	tunnel *transfer
	secure bool // the client spoke TLS, and so will the origin

	// Each handler holds this for reading. A WaitGroup will not do, since HTTP/2
	// may start a handler after its connection has closed.
	open sync.RWMutex
}

// serve returns once inner is closed and its requests are answered.
func (in *interceptor) serve(inner *clientConn) {
	s := in.tunnel.session
	closed := make(chan struct{})
	inner.outer, inner.onRelease = in.tunnel, func() { close(closed) }
	inner.http2 = in.secure && sniff.StartsHTTP2(inner.peeked)

	server := s.newHTTPServer(in)
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(in.secure) // net/http does not see the TLS
	serveConn(server, inner)

	select {
	case <-closed:
	case <-in.tunnel.ctx.Done():
		inner.Close()
	case <-s.Drain:
		_ = server.Shutdown(in.tunnel.ctx) // if that ends, the connection is closed
		<-closed
	}
	in.open.Lock() // waits for the handlers, and admits no more
}

func (in *interceptor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !in.open.TryRLock() {
		panic(http.ErrAbortHandler)
	}
	defer in.open.RUnlock()

	s := in.tunnel.session
	if isHTTP2(r) {
		// Each stream may need a connection to the origin.
		if full := s.quota.acquireConn(); full != nil {
			full.reject(w, r)
			return
		}
		defer s.quota.releaseConn()
	}
	path, _, _ := strings.Cut(originURI(r), "?")
	request := &httpRequest{raw: r, target: in.tunnel.request.Target, rawPath: path, tunnel: in.tunnel, secure: in.secure}
	if r.Method == http.MethodConnect || r.Method == sniff.HTTP2Method {
		s.denyNestedTunnel(request).reject(w, r)
		return
	}
	s.forward(w, request)
}

// denyNestedTunnel refuses a request after which the connection could not be read.
func (s *session) denyNestedTunnel(h *httpRequest) *failure {
	req := h.row()
	req.Time, req.Misdirected = s.server.now(), s.secrets.Misdirected(h.target, h.secure, h.raw)
	denied := &denial{target: h.target, decision: deniedFor(allowlists.ReasonUninspectable), detail: errNestedTunnel}
	return s.deny(req, clientOf(h.raw), denied, nil)
}

// checkOwnHost refuses a request in an intercepted tunnel that names another host.
func (t *transfer) checkOwnHost(host string) *denial {
	if host == "" {
		return nil
	}
	target := t.request.Target
	name, err := sniff.ParseHost(host, target.Port())
	if err != nil {
		return &denial{target: target, decision: deniedFor(allowlists.ReasonHostHeader), detail: errors.New("the request's host is not a host name")}
	}
	if name = t.session.fakeIPs.restoreName(name); name == target || name.Local() && t.toHostPort() {
		return nil
	}
	return t.mismatch(name, allowlists.ReasonHostHeader)
}
