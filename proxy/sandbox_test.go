package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/miekg/dns"

	"sbx/internal/attach"
)

// sandbox is a rig with every kind of socket attached. It plays the kernel's
// part in capture, by telling the proxy where each connection was going.
type sandbox struct {
	*rig
	captured, packets, streams, hostPort string
	destinations                         chan netip.AddrPort
	ended                                <-chan error
}

func newSandbox(t *testing.T, rules string, adjust ...func(*rig)) *sandbox {
	s := &sandbox{destinations: make(chan netip.AddrPort, 1)}
	s.rig = newRig(t, rules, func(r *rig) {
		r.server.destination = func(net.Conn) (netip.AddrPort, error) { return <-s.destinations, nil }
		r.server.hostsFile = func(context.Context, string) []netip.Addr { return nil }
		for _, f := range adjust {
			f(r)
		}
	})
	var sockets []attach.Socket
	offer := func(kind attach.Kind, socket interface {
		io.Closer
		File() (*os.File, error)
	}) {
		sockets = append(sockets, attach.Socket{Kind: kind, File: must(socket.File())})
		socket.Close()
	}
	for kind, addr := range map[attach.Kind]*string{
		attach.Proxy: &s.addr, attach.Captured: &s.captured, attach.DNSStream: &s.streams, attach.HostPort: &s.hostPort,
	} {
		listener := must(net.Listen("tcp", "127.0.0.1:0")).(*net.TCPListener)
		*addr = listener.Addr().String()
		offer(kind, listener)
	}
	packets := must(net.ListenPacket("udp", "127.0.0.1:0")).(*net.UDPConn)
	s.packets = packets.LocalAddr().String()
	offer(attach.DNSPacket, packets)

	session := s.session()
	session.HostPorts = []uint16{netip.MustParseAddrPort(s.hostPort).Port()}
	near, far, err := attach.Pair()
	must(0, err)
	ended := make(chan error, 1)
	go func() { ended <- s.server.Attach(context.Background(), far, session); close(ended) }()
	must(0, attach.Offer(near, sockets))
	for _, socket := range sockets {
		socket.File.Close()
	}
	s.ended, s.stop = ended, sync.OnceFunc(func() {
		near.Close()
		if err := await(t, ended); err != nil {
			t.Errorf("Attach = %v", err)
		}
	})
	t.Cleanup(s.stop)
	return s
}

func (s *sandbox) ask(network, name string, qtype uint16) *dns.Msg {
	server := map[string]string{"udp": s.packets, "tcp": s.streams}[network]
	reply, _, err := (&dns.Client{Net: network, Timeout: testTimeout}).Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype), server)
	return must(reply, err)
}

func (s *sandbox) fakeIP(name string) netip.Addr {
	return netip.MustParseAddr(s.ask("udp", name, dns.TypeA).Answer[0].(*dns.A).A.String())
}

func (s *sandbox) open(addr string) *peer {
	conn := must(net.Dial("tcp", addr))
	s.t.Cleanup(func() { conn.Close() })
	return newPeer(s.t, conn)
}

// capture connects as a program would to ip.
func (s *sandbox) capture(ip netip.Addr, port uint16) *peer {
	client := s.open(s.captured)
	s.destinations <- netip.AddrPortFrom(ip, port)
	return client
}

// visit looks name up, connects, and sends raw.
func (s *sandbox) visit(name string, port uint16, raw string) *peer {
	client := s.capture(s.fakeIP(name), port)
	client.say(raw)
	return client
}

func (s *sandbox) wantRows(want int) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.rows) != want {
		s.t.Errorf("there are %d rows, want %d: %q", len(s.rows), want, s.events)
	}
}

func (p *peer) wantReset() {
	p.t.Helper()
	if got, err := io.ReadAll(p); len(got) > 0 || !errors.Is(err, syscall.ECONNRESET) {
		p.t.Errorf("read %q and the error %v, want a reset", got, err)
	}
}

func request(host string) string { return "GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n" }
