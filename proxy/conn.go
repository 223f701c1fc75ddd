package proxy

import (
	"crypto/tls"
	"net"
	"slices"
	"time"
)

// reset closes conn so that its peer sees an error, and not an end.
func reset(conn net.Conn) {
	if tcp, ok := socketOf(conn).(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // it is closed either way
		tcp.Close()          // before TLS can say goodbye
	}
	conn.Close()
}

// socketOf returns what lies below all our layers on conn.
func socketOf(conn net.Conn) net.Conn {
	switch c := conn.(type) {
	case *tls.Conn:
		return socketOf(c.NetConn())
	case *interior:
		return socketOf(c.Conn)
	case replay:
		return socketOf(c.Conn)
	case upgradedConn:
		return socketOf(c.Conn)
	case *originConn:
		return socketOf(c.Conn)
	case leasedConn:
		return socketOf(c.Conn)
	}
	return conn
}

// backlogged reports whether p has yet to pass on bytes, or their end, that have arrived.
func (p *pump) backlogged() bool {
	src := newSource(socketOf(p.src.conn), 0)
	return !p.ended.Load() && src.raw != nil && (spliceable(src.raw) > 0 || hungUp(src.conn))
}

// awaitUploads lets out what a command wrote to its tunnels before it exited,
// as the kernel would have. The rules still hold meanwhile.
func (s *session) awaitUploads() {
	var uploads []*pump
	for _, t := range s.openTransfers() {
		if p := t.upload.Load(); p != nil {
			uploads = append(uploads, p)
		}
	}
	deadline := time.Now().Add(drainTimeout)
	for slices.ContainsFunc(uploads, (*pump).backlogged) && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
}
