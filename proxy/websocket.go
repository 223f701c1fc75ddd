package proxy

import (
	"bytes"
	"io"
	"net"
	"net/http"
)

// relayWebSocket sends the client resp, which is a 101, and starts a relay that
// takes the transfer over.
func (x *exchange) relayWebSocket(resp *http.Response) {
	if _, err := hijack(x.w); err != nil {
		x.failure = &failure{err: err} // with no status, since nothing is sent
		return
	}
	reply := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = resp.Header.Write(reply) // a bytes.Buffer does not fail
	reply.WriteString("\r\n")

	origin := upgradedConn{x.origin, x.frames}
	if x.hasSecret() {
		origin.frames = x.session.secrets.ScrubFrames(x.frames)
	}
	x.relayed = true
	go x.transfer.relay(origin, http.StatusSwitchingProtocols, reply.Bytes())
}

// upgradedConn reads through the body of a 101, which may hold the first bytes.
type upgradedConn struct {
	net.Conn
	frames io.Reader
}

func (c upgradedConn) Read(p []byte) (int, error) { return c.frames.Read(p) }
func (c upgradedConn) CloseWrite() error          { return closeWrite(c.Conn) }
func (c upgradedConn) NetConn() net.Conn          { return c.Conn }
