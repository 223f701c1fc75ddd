package proxy

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sbx/proxy/internal/sniff"
)

const connectionEstablished = "HTTP/1.1 200 Connection established\r\n\r\n"

var errTooManyLines = errors.New("the request's header has too many lines")

// A clientConn is a connection from a client. It has one owner at a time, first
// net/http and then perhaps a tunnel, and the last owner calls release.
type clientConn struct {
	net.Conn
	peeked []byte // read from Conn, and not yet passed on

	captured  bool           // the client thinks that it is connected to its target
	relayedTo netip.AddrPort // that target, if the client is on another machine
	outer     *transfer      // the tunnel from which these requests come, if any
	belowTLS  *batchConn     // set for intercepted HTTP/1, which has one response at a time

	onRelease func()
	released  sync.Once

	// These are used while net/http serves the connection; see newHTTPServer.
	http2       bool
	inHeader    atomic.Bool
	headerLines int
	markUsed    func() bool // if set, it is called at the first request
}

// release closes the connection, and tells whoever counts it.
func (c *clientConn) release() {
	c.released.Do(func() {
		c.Close()
		c.onRelease()
	})
}

// Read returns the peeked bytes first. It fails if a request's header goes on
// past maxHeaderLines, since net/http limits only its bytes.
func (c *clientConn) Read(p []byte) (n int, err error) {
	inHeader := c.inHeader.Load()
	switch {
	case inHeader && c.headerLines > maxHeaderLines: // not after the read, which may end in a body
		return 0, errTooManyLines
	case len(c.peeked) == 0:
		n, err = c.Conn.Read(p)
	default:
		n = copy(p, c.peeked)
		if c.peeked = c.peeked[n:]; len(c.peeked) == 0 {
			c.peeked = nil
		}
	}
	if inHeader {
		c.headerLines += bytes.Count(p[:n], []byte{'\n'})
	}
	return n, err
}

func (c *clientConn) CloseWrite() error { return closeWrite(c.Conn) }
func (c *clientConn) NetConn() net.Conn { return c.Conn }

// startHeader is called when net/http begins to wait for a request.
func (c *clientConn) startHeader() {
	c.headerLines = 0
	c.inHeader.Store(true)
}

// endHeader is called when a request's header is whole, or never will be.
func (c *clientConn) endHeader() {
	c.inHeader.Store(false)
	if c.markUsed != nil {
		c.markUsed()
		c.markUsed = nil
	}
}

// speaksHTTP peeks at the client's first line, and waits up to timeout for it.
func (c *clientConn) speaksHTTP(ctx context.Context, timeout time.Duration) bool {
	// If these fail, so does the read.
	_ = c.SetReadDeadline(time.Now().Add(timeout))
	defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	defer onCancel(ctx, func() { _ = c.SetReadDeadline(longAgo) })()
	for {
		if yes, known := sniff.StartsHTTP1(c.peeked); known {
			return yes
		}
		c.peeked = slices.Grow(c.peeked, 4096)
		n, err := c.Conn.Read(c.peeked[len(c.peeked):cap(c.peeked)])
		if c.peeked = c.peeked[:len(c.peeked)+n]; err != nil || len(c.peeked) > 2*maxHeaderBytes {
			return false
		}
	}
}

// greeting returns what tells the client that its tunnel is open.
func (c *clientConn) greeting() []byte {
	if c.captured {
		return nil
	}
	return []byte(connectionEstablished)
}

// refuse tells the client why it gets no tunnel, and releases the connection. A
// captured client that does not speak HTTP can only be reset.
func (c *clientConn) refuse(ctx context.Context, why *failure) {
	defer c.release()
	if c.captured {
		defer onCancel(ctx, func() { c.Close() })()
		if !c.speaksHTTP(ctx, sniff.Delay) {
			reset(c)
			return
		}
	}
	why.send(c)
}
