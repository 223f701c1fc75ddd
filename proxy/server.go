package proxy

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"sbx/allowlists"
	"sbx/internal/attach"
)

// Server holds what sessions share: the way out, and brief caches of look-ups.
// The zero value works. Fields must not change once it is in use.
type Server struct {
	// Resolve looks up an allowed name, given in canonical form with no final
	// dot. The default asks the hosts file and then the system's resolver,
	// without search domains.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)

	// Records looks up an allowed name's SRV and TXT records. The default is the system's resolver.
	Records RecordResolver

	// Dial connects to an address that passed the guard. The connection should
	// have a CloseWrite method. The default is TCP with keep-alive.
	Dial func(ctx context.Context, addr netip.AddrPort) (net.Conn, error)

	// OwnAddresses lists this host's addresses, for the guard. The default
	// asks the kernel.
	OwnAddresses func() ([]netip.Addr, error)

	// Parent returns the proxy through which an allowed target is reached, or
	// nil to dial it directly. The URL is http:// or https://, and may hold
	// Basic credentials. A local target is always dialled directly.
	Parent func(allowlists.Target) *url.URL

	// Self reports whether this proxy listens at an address. Such an address is
	// never dialled, whatever the rules, Parent or HostPorts say.
	Self func(netip.AddrPort) bool

	// RootCAs returns the CAs against which the origins of intercepted
	// requests are verified. A session calls it once, when it first needs them.
	// The default is the system's.
	RootCAs func() (*x509.CertPool, error)

	// Now is the clock for decisions, rows and caches. The default is time.Now.
	Now func() time.Time

	// ClientTimeout bounds the wait for a request's headers, and for the reply
	// to a plain request whose client has stopped sending. Tunnels have no
	// time-out. The default is 30 seconds.
	ClientTimeout time.Duration

	// DialTimeout bounds a look-up and its dial together. The default is 30
	// seconds.
	DialTimeout time.Duration

	names, parents nameCache
	own            ownCache
	poller         sharedPoller
	connections    atomic.Int64 // of all sessions

	// Tests replace what only the kernel and root can arrange.
	destination func(net.Conn) (netip.AddrPort, error)
	hostsFile   func(ctx context.Context, host string) []netip.Addr
	parentRoots *x509.CertPool
	descriptors int64
}

// Session is one client of the proxy, such as a sandbox, with its own rules and
// log. Sessions never share a connection. Every field is optional, but the zero
// value refuses everything.
type Session struct {
	// Rules returns the rules in force. It is called often and concurrently,
	// and must be quick. If it is nil, everything is denied.
	Rules func() *allowlists.Set

	// Learn lets public hosts pass that no rule settles, as learned.
	Learn bool

	// Ask, if set, holds a request that no rule settles. It returns as soon as
	// a rule does, or ctx ends. Only ReasonApproved lets the request pass; any
	// other reason, and the error, go in its row.
	Ask func(ctx context.Context, target allowlists.Target) (allowlists.Reason, error)

	// Advise, if set, returns lines that tell the client what to do about a
	// denial. They go in the body of the reply.
	Advise func(denied allowlists.Query, why allowlists.Reason) []string

	// Log records every request. If it is nil, everything is refused.
	Log Recorder

	// HostPorts are the ports of this host's loopback that the client may
	// reach, whatever the rules say.
	HostPorts []uint16

	// Block, if set, can deny a target whatever the rules or HostPorts say, by
	// returning an error. That and the reason go in the row and the reply. It is
	// called for each address before a dial, before each use of the connection and
	// while that lasts, so it must be quick. addr is zero if only the name is known.
	Block func(target allowlists.Target, addr allowlists.Address) (allowlists.Reason, error)

	// CA signs the certificates of hosts that have request rules or a
	// secret. The client must trust it. If it is nil, tunnels to them are refused.
	CA *CA

	// Secrets are put in place of their placeholders on the way to their hosts,
	// and taken out of what comes back.
	Secrets []Secret

	// FakeIPNames are the names to which earlier sessions of the same sandbox gave
	// fake IP addresses, in their order. They keep those addresses.
	FakeIPNames []allowlists.Target

	// SaveFakeIPName, if set, is called with each further name, one at a time,
	// before the client learns its address. If it fails, the name gets none.
	SaveFakeIPName func(name allowlists.Target) error

	// Authorize, if set, sees each proxy request first. If it returns false,
	// the answer is 407 with a Basic challenge, and there is no row.
	Authorize func(r *http.Request) bool

	// Warn, if set, is called the first time that a connection is refused for
	// exceeding a limit, which has no row, and that a Download secret is refused.
	Warn func(error)

	// Drain, once closed, makes Serve and Attach accept nothing new, close idle
	// connections, and return when those still open have ended.
	Drain <-chan struct{}
}

const defaultTimeout = 30 * time.Second

func (s *Server) clientTimeout() time.Duration { return cmp.Or(s.ClientTimeout, defaultTimeout) }
func (s *Server) dialTimeout() time.Duration   { return cmp.Or(s.DialTimeout, defaultTimeout) }

// now drops the monotonic reading, which stands still while the machine sleeps:
// a rule expires by the wall clock.
func (s *Server) now() time.Time {
	if s.Now != nil {
		return s.Now().Round(0)
	}
	return time.Now().Round(0)
}

// Serve answers proxy requests on listener until ctx ends, and then returns
// nil. However it returns, the listener and every connection are closed and
// every row is finished.
func (s *Server) Serve(ctx context.Context, listener net.Listener, session Session) error {
	return s.serve(ctx, &sockets{streams: []stream{{listener, attach.Proxy}}}, session)
}

// Attach takes a sandbox's sockets from conn and serves them as Serve does,
// until ctx ends or the sandbox closes conn. It returns nil if that happens
// before any offer. It closes conn.
func (s *Server) Attach(ctx context.Context, conn *net.UnixConn, session Session) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer conn.Close()
	context.AfterFunc(ctx, func() { _ = conn.SetDeadline(longAgo) })

	offered, err := takeSockets(conn, session.HostPorts)
	switch {
	case err == nil:
	case ctx.Err() != nil, errors.Is(err, io.EOF):
		return nil
	default:
		_ = attach.Answer(conn, err) // it fails only if the sandbox is gone
		return err
	}
	go func() {
		// The protocol has nothing more to say, so any result is the end.
		_, _ = conn.Read(make([]byte, 1))
		cancel()
	}()
	return s.serve(ctx, offered, session)
}
