package proxy

import (
	"errors"
	"io"
	"log"
	"net/http"
	"strings"
	"sync"

	"sbx/allowlists"
	"sbx/proxy/internal/sniff"
)

// interior is the inside of an intercepted tunnel: a connection that carries
// HTTP in the clear, and the handler of its requests.
type interior struct {
	replay
	tunnel *transfer
	secure bool // the client spoke TLS, and so will the origin

	mu       sync.Mutex
	closed   chan struct{}
	handlers sync.WaitGroup // not added to once closed
}

func newInterior(tunnel *transfer, client *caller, secure bool) *interior {
	return &interior{replay: replay{client}, tunnel: tunnel, secure: secure, closed: make(chan struct{})}
}

// serve returns once the connection is closed and its requests are answered.
func (in *interior) serve() {
	s := in.tunnel.session
	server := &http.Server{
		Handler:                      in,
		Protocols:                    new(http.Protocols),
		MaxHeaderBytes:               maxHeaderBytes,
		ReadHeaderTimeout:            s.server.clientTimeout(),
		IdleTimeout:                  idleTimeout,
		DisableGeneralOptionsHandler: true,
		ConnState:                    trackGuest,
		ConnContext:                  withGuest,
		ErrorLog:                     log.New(io.Discard, "", 0), // it would quote the client
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(in.secure) // as it looks from here

	g := s.newGuest(in, nil)
	if in.secure && sniff.StartsHTTP2(in.early) {
		server.ConnState = nil
		g.begin() // headers cannot be told from bodies here, and streams are counted instead
	}
	g.seat(server)
	select {
	case <-in.closed:
	case <-in.tunnel.ctx.Done():
		in.Close()
	case <-s.Drain:
		_ = server.Shutdown(in.tunnel.ctx) // if that ends, the connection is closed
		<-in.closed
	}
	in.handlers.Wait()
}

// Close is how net/http, or a WebSocket's relay, says that it has finished.
func (in *interior) Close() error {
	err := in.Conn.Close()
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.isClosed() {
		close(in.closed)
	}
	return err
}

func (in *interior) isClosed() bool {
	select {
	case <-in.closed:
		return true
	default:
		return false
	}
}

// enter counts a handler, unless it is too late: HTTP/2 may start one after Close.
func (in *interior) enter() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.isClosed() {
		return false
	}
	in.handlers.Add(1)
	return true
}

func (in *interior) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !in.enter() {
		panic(http.ErrAbortHandler)
	}
	defer in.handlers.Done()
	s := in.tunnel.session
	if !isHTTP2(r) {
		guestOf(r).begin()
	} else if full := s.quota.acquireConn(); full != nil { // each stream may need a connection to the origin
		full.reject(w, r)
		return
	} else {
		defer s.quota.releaseConn()
	}
	s.front.exchange(w, r, &httpRequest{
		request: r, target: in.tunnel.request.Target, rawPath: originPath(r), interior: in,
	}, in)
}

// check refuses a request that is not for the tunnel's origin. The port that it
// names is ignored, since the origin is told the tunnel's.
func (in *interior) check(r *http.Request) *denial {
	target := in.tunnel.request.Target
	if r.Method == http.MethodConnect || r.Method == sniff.HTTP2Method {
		return &denial{
			target: target, decision: deniedFor(allowlists.ReasonUninspectable),
			detail: errors.New("it has request rules or a secret, so a connection to it cannot carry another"),
		}
	}
	if r.Host == "" {
		return nil
	}
	name, err := sniff.ParseHost(r.Host, target.Port())
	if err != nil {
		return &denial{target: target, decision: deniedFor(allowlists.ReasonHostHeader), detail: errors.New("the request's host is not a host name")}
	}
	name = in.tunnel.session.fakeIPs.restoreName(name)
	if name == target || name.Local() && in.tunnel.toHostPort() {
		return nil
	}
	return in.tunnel.mismatch(name, allowlists.ReasonHostHeader)
}

// originPath returns the path of a request that is not meant for a proxy, as it
// was sent.
func originPath(r *http.Request) string {
	path := r.RequestURI
	if !strings.HasPrefix(path, "/") {
		path = "/" + strings.TrimPrefix(r.URL.RequestURI(), "/")
	}
	path, _, _ = strings.Cut(path, "?")
	return path
}
