package gateway

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"sbx/internal/attach"
	"sbx/proxy"
)

// A Link joins one sandbox to a proxy.
type Link struct {
	// Conn takes the sandbox's offer of listeners.
	Conn *net.UnixConn

	stop   func() // tells the proxy's side to finish
	closed atomic.Bool
	lost   chan error
	done   chan struct{}
}

// newLink calls serve, which returns when the proxy's side has finished.
func newLink(conn *net.UnixConn, serve func() error, stop func()) *Link {
	l := &Link{Conn: conn, stop: stop, lost: make(chan error, 1), done: make(chan struct{})}
	go func() {
		defer close(l.done)
		if err := serve(); err != nil && !l.closed.Load() {
			l.lost <- err
		}
	}()
	return l
}

// Lost yields once if the proxy fails or goes away before Close.
func (l *Link) Lost() <-chan error { return l.lost }

// Close returns once every tunnel is closed and every row is in the database.
func (l *Link) Close() {
	l.closed.Store(true)
	l.Conn.Close()
	l.stop()
	<-l.done
}

// linkEmbedded serves a sandbox from this process, until Close or the end of ctx.
func linkEmbedded(ctx context.Context, server *proxy.Server, session proxy.Session) (*Link, error) {
	inner, outer, err := attach.Pair()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	return newLink(inner, func() error { return serveSandbox(ctx, server, outer, session) }, cancel), nil
}

func serveSandbox(ctx context.Context, server *proxy.Server, conn *net.UnixConn, session proxy.Session) error {
	err := server.Attach(ctx, conn, session)
	return errors.Join(err, flush(session.Log))
}
