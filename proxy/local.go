package proxy

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"

	"sbx/allowlists"
	"sbx/internal/attach"
	"sbx/internal/hint"
)

// This file serves requests for the sandbox itself. They come to the proxy because
// no value of NO_PROXY names all of its addresses to every client.

// hostname4 is what the sandbox's hosts file has for the machine's name.
var hostname4 = netip.AddrFrom4([4]byte{127, 0, 1, 1})

var hostname = sync.OnceValue(func() string {
	text, _ := os.Hostname()
	name, _ := allowlists.ParseName(text) // an invalid one then matches no target
	return name.Host()
})

// localAddresses returns the addresses that target has if it means the sandbox
// itself. A session of TCP clients has no sandbox.
func (s *session) localAddresses(target allowlists.Target) []netip.Addr {
	ip, literal := target.Addr()
	switch {
	case s.sandbox == nil:
		return nil
	case literal && target.Local(), ip == sandbox4, ip == sandbox6:
		return []netip.Addr{ip}
	case target.Local(), target.Host() == "ip6-localhost":
		return []netip.Addr{loopback4, loopback6}
	case !literal && target.Host() == hostname():
		return []netip.Addr{hostname4}
	}
	return nil
}

// isHostPort reports whether target is a loopback address or name on a host port.
func (s *session) isHostPort(target allowlists.Target) bool {
	return target.Local() && slices.Contains(s.HostPorts, target.Port())
}

// dialLocal connects to the sandbox's own server at one of ips.
func (s *session) dialLocal(target allowlists.Target, ips []netip.Addr) (conn net.Conn, err error) {
	err = attach.ErrNoServer
	for _, ip := range ips {
		if s.isHostPort(target) && (ip == loopback4 || ip == loopback6 || ip.IsUnspecified()) {
			break // the listener there is the proxy's
		}
		if conn, err = s.sandbox.Dial(s.ctx, netip.AddrPortFrom(ip, target.Port())); err == nil {
			break
		}
	}
	return conn, err
}

// localTransfer returns a transfer to server. Nothing leaves the sandbox, so no rule
// applies and there is no row, just as if the client had connected by itself.
func (s *session) localTransfer(req Request, client *clientConn, server net.Conn, h *httpRequest) *transfer {
	if h != nil {
		h.path = h.rawPath
	}
	t := &transfer{session: s, request: req, httpRequest: h, client: client, local: server, finishRow: func(o Outcome) {
		if !o.Open {
			server.Close()
		}
	}}
	s.track(t)
	return t
}

// refuseLocal answers a request for the sandbox itself that found no server. It
// may have been meant for the host's loopback, which no rule opens.
func (s *session) refuseLocal(req Request, why error) *failure {
	asked := req.Target
	if !asked.Local() {
		req.Target = localhost(asked.Port())
	}
	req.Time = s.server.now()
	if req.Decision = s.rules().Decide(allowlists.Query{Target: req.Target, Time: req.Time}); req.Decision.Allowed() {
		req.Decision = deniedFor(allowlists.ReasonPrivateAddress)
	}
	why = fmt.Errorf("cannot connect to %s: %w", asked, why)
	finishRow, err := s.beginRow(req)
	if err != nil {
		return logFailure(err)
	}
	finishRow(Outcome{Decision: req.Decision, Status: http.StatusForbidden, Err: why})
	if errors.Is(why, attach.ErrNoServer) && s.Advise != nil {
		why = hint.With(why, strings.Join(s.Advise(allowlists.Query{Target: req.Target, Time: req.Time}, req.Decision.Reason), "; "))
	}
	return newFailure(http.StatusForbidden, reason(req.Decision.Reason), why)
}
