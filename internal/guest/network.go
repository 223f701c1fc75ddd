package guest

import (
	"cmp"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"

	"sbx/internal/attach"
	"sbx/internal/backend"
	"sbx/internal/backend/wire"
)

// A network stands in for the proxy. It takes the sandbox's listeners, and gives each
// connection a stream to the host.
type network struct {
	*guest
	uploads wire.Pending

	mu      sync.Mutex
	closers []io.Closer
}

func (g *guest) openNetwork(streams *backend.Streams, services []string) (_ *network, err error) {
	n := &network{guest: g}
	var offers, dials *net.UnixConn
	if streams.Gateway, offers, err = attach.Pair(); err != nil {
		return nil, err
	} else if streams.Dials, dials, err = attach.Pair(); err != nil {
		return nil, err
	}
	g.dialer = attach.DialerOn(dials)
	n.closeLater(streams.Gateway, offers, streams.Dials, dials)
	go func() {
		if sockets, err := attach.ReceiveOffer(offers); err == nil {
			_ = attach.Answer(offers, n.take(sockets))
		}
	}()
	streams.Services = map[string]func(*net.UnixConn){}
	for _, path := range services {
		streams.Services[path] = func(conn *net.UnixConn) { n.relay(conn, wire.Arrival{Service: path}, func() {}) }
	}
	return n, nil
}

func (n *network) closeLater(closers ...io.Closer) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closers = append(n.closers, closers...)
}

func (n *network) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.closers {
		_ = c.Close()
	}
}

func (n *network) take(sockets []attach.Socket) (err error) {
	for _, socket := range sockets {
		switch socket.Kind {
		case attach.Dial: // the guest has one of its own
		case attach.DNSPacket:
			conn, adoptErr := net.FilePacketConn(socket.File)
			if err = cmp.Or(err, adoptErr); err == nil {
				n.closeLater(conn)
				go n.serveQueries(conn)
			}
		default:
			listener, adoptErr := net.FileListener(socket.File)
			if err = cmp.Or(err, adoptErr); err == nil {
				n.closeLater(listener)
				go n.accept(listener.(*net.TCPListener), socket.Kind)
			}
		}
		socket.File.Close()
	}
	return err
}

func (n *network) accept(listener *net.TCPListener, kind attach.Kind) {
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, for now
			time.Sleep(20 * time.Millisecond)
			continue
		}
		arrival := wire.Arrival{Kind: kind, To: conn.LocalAddr().(*net.TCPAddr).AddrPort()}
		if kind == attach.Captured {
			arrival.To, _ = attach.OriginalDestination(conn) // without it, the host refuses
		}
		go n.relay(conn, arrival, n.uploads.Add())
	}
}

// relay calls sent once all that conn had to say is on its way.
func (n *network) relay(conn wire.HalfCloser, arrival wire.Arrival, sent func()) {
	s, err := n.announce(arrival)
	if err != nil {
		sent()
		wire.Abort(conn)
		return
	}
	wire.Splice(conn, s, sent, func() {})
}

func (n *network) announce(arrival wire.Arrival) (*wire.Stream, error) {
	s, err := n.session.OpenStream(n.ctx)
	if err != nil {
		return nil, err
	}
	return s, wire.Report(s, arrival)
}

// serveQueries asks the host's name server, which a stream reaches as TCP does.
func (n *network) serveQueries(conn net.PacketConn) {
	var asking errgroup.Group
	asking.SetLimit(128)
	for packet := make([]byte, dns.MaxMsgSize); ; {
		size, client, err := conn.ReadFrom(packet)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if query := new(dns.Msg); err == nil && query.Unpack(packet[:size]) == nil {
			asking.Go(func() error {
				_, _ = conn.WriteTo(n.ask(query), client) // or the client asks again
				return nil
			})
		}
	}
}

func (n *network) ask(query *dns.Msg) []byte {
	reply := new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
	if s, err := n.announce(wire.Arrival{Kind: attach.DNSStream}); err == nil {
		defer wire.Finish(s)
		if server := (dns.Conn{Conn: s}); server.WriteMsg(query) == nil {
			if got, err := server.ReadMsg(); err == nil {
				reply = got
			}
		}
	}
	size := dns.MinMsgSize
	if option := query.IsEdns0(); option != nil {
		size = int(option.UDPSize())
	}
	reply.Truncate(size)
	packet, _ := reply.Pack() // it was packed before
	return packet
}

// dial connects the host to a server in the sandbox.
func (g *guest) dial(s *wire.Stream) error {
	address, err := wire.ReadOrder[netip.AddrPort](s)
	if err = cmp.Or(err, g.awaitCommand()); err != nil {
		return err
	}
	conn, err := g.dialer.Dial(g.ctx, address)
	if err != nil {
		return err
	}
	_ = wire.Report(s, true) // or Splice ends at once
	wire.Splice(conn.(*net.TCPConn), s, func() {}, func() {})
	return nil
}
