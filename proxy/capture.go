package proxy

import (
	"cmp"

	"sbx/allowlists"
	"sbx/internal/attach"
)

// serveCaptured serves a connection that the sandbox's kernel redirected.
func (s *session) serveCaptured(client *clientConn) {
	destination := s.server.destination
	if destination == nil {
		destination = attach.OriginalDestination
	}
	to, err := client.relayedTo, error(nil)
	if !to.IsValid() {
		to, err = destination(client.Conn)
	}
	target, badTarget := allowlists.ParseTarget(to.String(), 0)
	// A connection that was not redirected has the listener as its destination.
	if err != nil || badTarget != nil || to == addrPort(client.LocalAddr()) || to.Addr().IsLoopback() {
		reset(client)
		client.release()
		return
	}
	s.serveTunnel(client, Request{Kind: KindTCP, Target: target})
}

// serveHostPort serves a connection to a port that stands for the host's.
func (s *session) serveHostPort(client *clientConn) {
	s.serveTunnel(client, Request{Kind: KindTCP, Target: localhost(cmp.Or(client.relayedTo, addrPort(client.LocalAddr())).Port())})
}

func localhost(port uint16) allowlists.Target {
	name, _ := allowlists.ParseName("localhost") // a valid name
	return name.WithPort(port)
}
