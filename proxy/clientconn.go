package proxy

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

var errTooManyLines = errors.New("the request's header has too many lines")

// guest is a client's connection while net/http serves it.
type guest struct {
	replay

	busy  atomic.Bool // what is read now is not a header
	lines int         // of the header that is being read

	used  func() bool // if set, it is called when a request begins
	leave func()      // if set, it is called once the connection is closed
	left  sync.Once
}

func (s *session) newGuest(conn net.Conn, early []byte) *guest {
	return &guest{replay: replay{&caller{Conn: conn, early: early}}}
}

// Read fails if a header goes on past maxHeaderLines. net/http limits only its bytes.
func (g *guest) Read(p []byte) (int, error) {
	if g.busy.Load() {
		return g.replay.Read(p)
	}
	if g.lines > maxHeaderLines { // not after the read, which may end in a body
		return 0, errTooManyLines
	}
	n, err := g.replay.Read(p)
	g.lines += bytes.Count(p[:n], []byte{'\n'})
	return n, err
}

// begin is called when a request's header is whole.
func (g *guest) begin() {
	g.busy.Store(true)
	if g.used != nil {
		g.used()
		g.used = nil
	}
}

// finish closes the connection, and gives back all that it held.
func (g *guest) finish() {
	g.left.Do(func() {
		g.begin()
		g.Close()
		if g.leave != nil {
			g.leave()
		}
	})
}

// trackGuest is an http.Server's ConnState. Who hijacks a guest must finish it.
func trackGuest(conn net.Conn, state http.ConnState) {
	switch g := conn.(*guest); state {
	case http.StateIdle:
		g.lines = 0
		g.busy.Store(false)
	case http.StateClosed:
		g.finish()
	default:
	}
}

type guestKey struct{}

func withGuest(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, guestKey{}, conn)
}

// guestOf returns the guest that sent r.
func guestOf(r *http.Request) *guest { return r.Context().Value(guestKey{}).(*guest) }

// clientOf returns the connection on which r came.
func clientOf(r *http.Request) net.Conn { return guestOf(r).Conn }

// seat has server serve g in the background. It reports false if server is closed.
func (g *guest) seat(server *http.Server) bool {
	once := &oneConn{addr: g.LocalAddr(), conn: g}
	_ = server.Serve(once) // it ends at the second Accept, and the connection is served on
	if once.conn != nil {
		g.finish()
	}
	return once.conn == nil
}

// oneConn is a listener that has one connection.
type oneConn struct {
	addr net.Addr
	conn net.Conn // nil once accepted
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *oneConn) Addr() net.Addr { return l.addr }
func (l *oneConn) Close() error   { return nil }
