package proxy

import (
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/elazarl/goproxy"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/proxy/internal/sniff"
)

const (
	// With maxConnections, these bound the memory that a session's headers take.
	// Lines count apart, since a parsed line costs far more than its text.
	maxHeaderBytes = sniff.MaxHeaderBytes
	maxHeaderLines = 1000

	// idleTimeout ends a client's connection between plain requests.
	idleTimeout = 5 * time.Minute
)

var errUnauthorized = hint.With(errors.New("this proxy needs a user name and password"),
	"put them in the proxy's URL, as in http://USER:PASSWORD@HOST:PORT")

// front speaks the HTTP proxy protocol for one session.
type front struct {
	session    *session
	http       *http.Server
	transports transports
	goproxy    *goproxy.ProxyHttpServer
}

func newFront(s *session) *front {
	front := &front{session: s, transports: newTransports(s.server)}
	front.http = &http.Server{
		Handler:                      front,
		MaxHeaderBytes:               maxHeaderBytes,
		ReadHeaderTimeout:            s.server.clientTimeout(),
		IdleTimeout:                  idleTimeout,
		DisableGeneralOptionsHandler: true,
		ConnState:                    trackGuest,
		ConnContext:                  withGuest,
	}

	// Not NewProxyHttpServer, which takes a parent proxy from the environment
	// and turns certificate checks off. Headers are prepared before it sees them.
	front.goproxy = &goproxy.ProxyHttpServer{Logger: log.New(io.Discard, "", 0), KeepHeader: true}
	front.goproxy.OnRequest().DoFunc(func(r *http.Request, ctx *goproxy.ProxyCtx) (*http.Request, *http.Response) {
		ctx.RoundTripper = exchangeOf(r.Context())
		return r, nil
	})
	return front
}

// drain closes each connection as soon as it is between requests.
func (front *front) drain() { front.http.SetKeepAlivesEnabled(false) }

func (front *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	guestOf(r).begin()
	handed, captured := clientOf(r).(handedOver)
	switch authorize := front.session.Authorize; {
	case captured && r.Method == http.MethodConnect:
		badRequest(errors.New("the parent proxy opens no tunnel to this port")).reject(w, r)
	case captured:
		front.forward(w, asProxyRequest(r, handed.target))
	case authorize != nil && !authorize(r):
		w.Header().Set("Proxy-Authenticate", `Basic realm="sbx"`)
		newFailure(http.StatusProxyAuthRequired, reasonUnauthorized, errUnauthorized).reject(w, r)
	case r.Method == http.MethodConnect:
		front.tunnel(w, r)
	default:
		front.forward(w, r)
	}
}

// tunnel serves a CONNECT. It ignores the request's context, which ends as soon
// as the client half-closes.
func (front *front) tunnel(w http.ResponseWriter, r *http.Request) {
	// r.Host has been through a URL parser, which drops and unescapes things.
	target, err := allowlists.ParseTarget(r.RequestURI, 0)
	if err == nil && r.ContentLength != 0 {
		err = errors.New("a CONNECT request cannot have a body")
	}
	if err != nil {
		badRequest(err).reject(w, r)
		return
	}
	t, origin, failed := front.session.openTunnel(target, clientOf(r))
	if failed != nil {
		failed.answer(w, r)
		return
	}
	if !takeOver(w, t, http.StatusOK, func(client *caller, done func(error)) { t.serveTunnel(client, origin, done) }) && origin != nil {
		origin.Close()
	}
}

// switchProtocols sends reply, relays between the client and origin, and ends t.
func switchProtocols(w http.ResponseWriter, t *transfer, origin net.Conn, status int, reply []byte) {
	if !takeOver(w, t, status, func(client *caller, done func(error)) { t.relay(client, origin, reply, done) }) {
		origin.Close()
	}
}

// takeOver gives w's connection to serve, which must close it and call done. That
// ends t. It reports whether serve is called.
func takeOver(w http.ResponseWriter, t *transfer, status int, serve func(client *caller, done func(error))) bool {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		t.end(0, err)
		return false
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	g := conn.(*guest)
	client := &caller{Conn: g.Conn, early: slices.Concat(early, g.early)}

	// A new goroutine lets go of net/http's buffers and its deep stack.
	go serve(client, func(err error) {
		t.end(status, err)
		g.finish()
	})
	return true
}
