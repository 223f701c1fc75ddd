package proxy

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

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

// serveProxyClient serves a client that speaks the HTTP proxy protocol.
func (s *session) serveProxyClient(client *clientConn) {
	// On shutdown net/http closes idle connections, but not one that has sent nothing yet.
	client.markUsed = context.AfterFunc(s.accepting, func() { client.Close() })
	serveConn(s.httpServer, client)
}

// ServeHTTP takes each request that net/http has parsed for the proxy.
func (s *session) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	client := clientOf(r)
	switch {
	case client.outer != nil:
		s.serveForParent(w, r, client.outer.request.Target)
	case s.Authorize != nil && !s.Authorize(r):
		w.Header().Set("Proxy-Authenticate", `Basic realm="sbx"`)
		newFailure(http.StatusProxyAuthRequired, reasonUnauthorized, errUnauthorized).reject(w, r)
	case r.Method == http.MethodConnect:
		s.serveConnect(w, r)
	default:
		s.servePlain(w, r)
	}
}

// serveConnect serves a CONNECT. goproxy never sees one, since it would accept it
// without running its handlers, and lose the client's half-close.
func (s *session) serveConnect(w http.ResponseWriter, r *http.Request) {
	// r.Host has been through a URL parser, which drops and unescapes things.
	target, err := allowlists.ParseTarget(r.RequestURI, 0)
	if err == nil && r.ContentLength != 0 {
		err = errors.New("a CONNECT request cannot have a body")
	}
	if err != nil {
		badRequest(err).reject(w, r)
		return
	}
	client, err := hijack(w)
	if err != nil {
		panic(http.ErrAbortHandler) // which closes the connection
	}
	// Returning lets net/http drop the request and its buffers while the tunnel lasts.
	go s.serveTunnel(client, Request{Kind: KindConnect, Target: target})
}

// servePlain serves a request for a whole URL.
func (s *session) servePlain(w http.ResponseWriter, r *http.Request) {
	target, path, err := splitURL(r)
	if err != nil {
		badRequest(err).reject(w, r)
		return
	}
	s.forward(w, &httpRequest{raw: r, target: target, rawPath: path})
}

// splitURL takes the target and the path from the request line as it was sent.
func splitURL(r *http.Request) (target allowlists.Target, path string, err error) {
	var port uint16
	switch r.URL.Scheme {
	case "http":
		port = httpPort
	case "https":
		port = httpsPort
	}
	host, absolute := strings.CutPrefix(r.RequestURI[len(r.URL.Scheme):], "://")
	if port == 0 || !absolute {
		return target, "", errors.New("this is a proxy: it takes CONNECT, or a request for a whole http:// URL")
	}
	host, _, _ = strings.Cut(host, "?")
	host, path, _ = strings.Cut(host, "/")
	target, err = allowlists.ParseTarget(host, port)
	return target, "/" + path, err
}

// originURI returns the path and query of a request that is meant for an origin
// rather than a proxy, as they were sent.
func originURI(r *http.Request) string {
	if strings.HasPrefix(r.RequestURI, "/") {
		return r.RequestURI
	}
	return "/" + strings.TrimPrefix(r.URL.RequestURI(), "/")
}

type clientKey struct{}

// clientOf returns the connection on which r came.
func clientOf(r *http.Request) *clientConn { return r.Context().Value(clientKey{}).(*clientConn) }

// newHTTPServer returns a server for serveConn.
func (s *session) newHTTPServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:                      handler,
		MaxHeaderBytes:               maxHeaderBytes,
		ReadHeaderTimeout:            s.server.clientTimeout(),
		IdleTimeout:                  idleTimeout,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(io.Discard, "", 0), // it would quote the client
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, clientKey{}, conn)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch client := conn.(*clientConn); state {
			case http.StateNew:
				client.startHeader()
			case http.StateIdle:
				if !client.http2 { // whose server counts the fields itself
					client.startHeader()
				}
			case http.StateActive: // a header, or HTTP/2's whole preface, has been read
				client.endHeader()
			case http.StateClosed:
				client.endHeader()
				client.release()
			default:
			}
		},
	}
}

// serveConn has server serve client in the background, and release it. It reports
// false if server is closed.
func serveConn(server *http.Server, client *clientConn) bool {
	listener := &oneConnListener{addr: client.LocalAddr(), conn: client}
	_ = server.Serve(listener) // it ends at the second Accept, and the connection is served on
	if listener.conn != nil {
		client.release()
	}
	return listener.conn == nil
}

type oneConnListener struct {
	addr net.Addr
	conn net.Conn // nil once accepted
}

func (l *oneConnListener) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *oneConnListener) Addr() net.Addr { return l.addr }
func (l *oneConnListener) Close() error   { return nil }

// hijack takes w's connection from net/http, with the bytes that were sent after
// the header. The caller must release it.
func hijack(w http.ResponseWriter) (*clientConn, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	client := conn.(*clientConn)
	readAhead, _ := buffered.Peek(buffered.Reader.Buffered())
	client.peeked = slices.Concat(readAhead, client.peeked)
	return client, nil
}
