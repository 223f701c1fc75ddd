package remote

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sbx/internal/attach"
	"sbx/internal/backend/wire"
	"sbx/launcher"

	"golang.org/x/sync/errgroup"
)

// A network brings the sandbox's connections to the gateway, and the host's to the sandbox.
type network struct {
	*run
	relay   *net.UnixConn // nil if nothing may leave
	sending sync.Mutex
	uploads wire.Pending
	callers chan struct{} // a slot for each call to a service
	closed  atomic.Bool
}

func (r *run) openNetwork() (_ *network, err error) {
	n := &network{run: r, callers: make(chan struct{}, 16)}
	if r.streams.Gateway != nil {
		if err := n.offer(); err != nil {
			n.close()
			return nil, &launcher.SetupError{Step: launcher.StepProxy, Err: err}
		}
	}
	go n.accept()
	for _, p := range r.published {
		go n.publish(p)
	}
	return n, nil
}

// offer gives the gateway a socket in place of a sandbox's listeners.
func (n *network) offer() (err error) {
	var theirs *net.UnixConn
	if n.relay, theirs, err = attach.Pair(); err != nil {
		return err
	}
	file, err := attach.Duplicate(theirs)
	if theirs.Close(); err != nil {
		return err
	}
	defer file.Close()
	go attach.ServeRelayedDials(n.relay, n.dialForProxy)
	return attach.Offer(n.streams.Gateway, []attach.Socket{{Kind: attach.Relay, File: file}})
}

// close first waits for what the command has sent.
func (n *network) close() {
	if n.closed.Swap(true) {
		return
	}
	if n.uploads.Wait(); n.relay != nil {
		_ = n.relay.Close()
	}
}

func (n *network) accept() {
	// The session's own count is no bound, since a stream that is reset leaves it at once.
	var serving errgroup.Group
	serving.SetLimit(2 * wire.MaxStreams)
	for {
		s, err := n.session.mux.AcceptStream()
		if err != nil {
			return
		}
		arrived := n.uploads.Add()
		refuse := func() error {
			arrived()
			return s.Reset()
		}
		if !serving.TryGo(func() error {
			if n.serve(s, arrived) != nil {
				return refuse()
			}
			return nil
		}) {
			_ = refuse()
		}
	}
}

// serve calls arrived, unless it fails, once all that the sandbox has sent is passed on.
func (n *network) serve(s *wire.Stream, arrived func()) error {
	_ = s.SetReadDeadline(time.Now().Add(time.Minute))
	a, err := wire.ReadReport[wire.Arrival](io.LimitReader(s, 1<<10))
	if _ = s.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	if handle := n.streams.Services[a.Service]; handle != nil && !n.closed.Load() {
		return n.serveService(s, handle, arrived)
	} else if !n.expects(a) {
		return wire.ErrProtocol
	}
	ours, theirs, err := attach.TCPPair()
	if err != nil {
		return err
	}
	n.sending.Lock()
	err = attach.PassOn(n.relay, theirs, a.Kind, a.To)
	n.sending.Unlock()
	if theirs.Close(); err != nil {
		return errors.Join(err, ours.Close())
	}
	wire.Splice(ours, s, func() {}, arrived)
	return nil
}

// expects reports whether the sandbox has a listener at which a could have arrived.
func (n *network) expects(a wire.Arrival) bool {
	if n.relay == nil || n.closed.Load() || a.To.Addr().Zone() != "" {
		return false
	}
	switch a.Kind {
	case attach.Proxy, attach.DNSStream:
		return n.spec.Network
	case attach.Captured:
		return n.spec.Network && a.To.IsValid()
	case attach.HostPort:
		return slices.Contains(n.spec.HostPorts, a.To.Port())
	}
	return false
}

func (n *network) serveService(s *wire.Stream, handle func(*net.UnixConn), arrived func()) error {
	n.callers <- struct{}{}
	defer func() { <-n.callers }()
	ours, theirs, err := attach.Pair()
	if err != nil {
		return err
	}
	arrived()
	n.mirror.update() // the agent's transcript says whether to try again
	go func() {
		defer theirs.Close()
		handle(theirs)
	}()
	wire.Splice(ours, s, func() { _ = ours.CloseRead() }, func() {})
	return nil
}

// dial returns a stream to a server in the sandbox.
func (n *network) dial(address netip.AddrPort) (*wire.Stream, error) {
	s, err := n.session.open(wire.OpDial, address)
	if err != nil {
		return nil, err
	}
	_ = s.SetReadDeadline(time.Now().Add(8 * time.Second))
	if _, err := wire.ReadReport[bool](s); err != nil {
		return nil, errors.Join(err, s.Reset())
	}
	return s, s.SetReadDeadline(time.Time{})
}

func (n *network) dialForProxy(address netip.AddrPort) (*net.TCPConn, error) {
	s, err := n.dial(address)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := attach.TCPPair()
	if err != nil {
		return nil, errors.Join(err, s.Reset())
	}
	go wire.Splice(ours, s, func() {}, func() {})
	return theirs, nil
}

func (n *network) publish(p launcher.Publication) {
	for {
		client, err := p.Listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, for now
			time.Sleep(pollInterval)
			continue
		}
		go func() {
			// A server that was told "localhost" may be on either.
			for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
				if s, err := n.dial(netip.AddrPortFrom(addr, p.Port)); err == nil {
					wire.Splice(client, s, func() {}, n.uploads.Add())
					return
				}
			}
			wire.Abort(client)
		}()
	}
}
