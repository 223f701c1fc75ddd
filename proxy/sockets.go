package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"sbx/internal/attach"
)

// sockets are where a session's clients arrive.
type sockets struct {
	streams []stream
	packets []net.PacketConn // for DNS
	dialer  *attach.Dialer   // nil if the clients are in no sandbox
	closed  atomic.Bool      // from then on, their errors are expected
}

type stream struct {
	net.Listener
	kind attach.Kind
}

// takeSockets receives an offer and, if all of it can be served, accepts it.
func takeSockets(conn *net.UnixConn, hostPorts []uint16) (*sockets, error) {
	offered, err := attach.ReceiveOffer(conn)
	taken := new(sockets)
	for _, socket := range offered {
		if err == nil {
			err = taken.adopt(socket, hostPorts)
		}
		socket.File.Close()
	}
	if err == nil {
		err = attach.Answer(conn, nil)
	}
	if err != nil {
		taken.close()
		return nil, err
	}
	return taken, nil
}

func (s *sockets) adopt(socket attach.Socket, hostPorts []uint16) error {
	switch socket.Kind {
	case attach.DNSPacket:
		conn, err := net.FilePacketConn(socket.File)
		if err != nil {
			return fmt.Errorf("take over the sandbox's name server: %w", err)
		}
		s.packets = append(s.packets, conn)
	case attach.Dial:
		if s.dialer != nil {
			return errors.New("the sandbox offers two dialers")
		}
		var err error
		if s.dialer, err = attach.NewDialer(socket.File); err != nil {
			return fmt.Errorf("take over the sandbox's dialer: %w", err)
		}
	case attach.Relay:
		listener, dialer, err := attach.ListenRelay(socket.File)
		if err != nil {
			return fmt.Errorf("take over the sandbox's relay: %w", err)
		}
		s.streams, s.dialer = append(s.streams, stream{listener, socket.Kind}), cmp.Or(s.dialer, dialer)
	case attach.Proxy, attach.Captured, attach.DNSStream, attach.HostPort:
		listener, err := net.FileListener(socket.File)
		if err != nil {
			return fmt.Errorf("take over the sandbox's listener: %w", err)
		}
		s.streams = append(s.streams, stream{listener, socket.Kind})
		if port := addrPort(listener.Addr()).Port(); socket.Kind == attach.HostPort && !slices.Contains(hostPorts, port) {
			return fmt.Errorf("port %d is not one of this session's host ports", port)
		}
	default:
		return fmt.Errorf("this proxy does not serve sockets of kind %d", socket.Kind)
	}
	return nil
}

func (s *sockets) close() {
	s.closed.Store(true)
	for _, listener := range s.streams {
		listener.Close()
	}
	for _, conn := range s.packets {
		conn.Close()
	}
	if s.dialer != nil {
		s.dialer.Close()
	}
}

// addrPort returns the zero value for an address that is not TCP's.
func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	at := tcp.AddrPort()
	return netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
}

// listen serves each socket on group, until it is closed.
func (s *session) listen(group *errgroup.Group, open *sockets) {
	run := func(loop func() error) {
		group.Go(func() error {
			if err := loop(); !open.closed.Load() {
				return fmt.Errorf("accept proxy clients: %w", err)
			}
			return nil
		})
	}
	for _, stream := range open.streams {
		run(func() error { return s.accept(stream.Listener, stream.kind) })
	}
	for _, conn := range open.packets {
		for range packetReaders {
			run(func() error { return s.nameServer.servePackets(conn) })
		}
	}
}
