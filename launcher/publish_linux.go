package launcher

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"sbx/internal/attach"
)

// To publish a port, the host accepts a client and asks init for a connection to
// the server inside. Sockets pass outwards only, so none of the host's is ever
// in the sandbox.

const (
	publishDialTimeout = 5 * time.Second  // reached only if a server's backlog is full
	drainTimeout       = 10 * time.Second // for the delivery of a server's last bytes
)

// A publisher is the host's side.
type publisher struct {
	ctx    context.Context
	dialer *attach.Dialer
	work   sync.WaitGroup
}

// publish serves the publications until the returned function is called, which
// closes their listeners and waits for every connection.
func publish(dialer *attach.Dialer, publications []Publication) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	p := &publisher{ctx: ctx, dialer: dialer}
	for _, publication := range publications {
		p.work.Go(func() { p.accept(publication) })
	}
	return func() {
		cancel()
		_ = dialer.Close()
		p.work.Wait()
	}
}

func (p *publisher) accept(publication Publication) {
	context.AfterFunc(p.ctx, func() { _ = publication.Listener.Close() })
	for {
		client, err := publication.Listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of descriptors, for now
			time.Sleep(100 * time.Millisecond)
		default:
			p.work.Go(func() { p.relay(client, publication.Port) })
		}
	}
}

func (p *publisher) relay(client *net.TCPConn, port uint16) {
	defer client.Close()
	server := p.connect(port)
	if server == nil {
		_ = client.SetLinger(0) // a reset is the nearest thing to a refusal
		return
	}
	defer server.Close()
	// The server is gone by then, but what it wrote may still be on its way.
	defer context.AfterFunc(p.ctx, func() {
		last := time.Now().Add(drainTimeout)
		_ = errors.Join(client.SetReadDeadline(time.Now()), server.SetWriteDeadline(time.Now()),
			server.SetReadDeadline(last), client.SetWriteDeadline(last))
	})()
	reset := func() { // so that a partial stream does not look complete
		_ = errors.Join(client.SetLinger(0), server.SetLinger(0), client.Close(), server.Close())
	}
	var inwards sync.WaitGroup
	defer inwards.Wait()
	inwards.Go(func() {
		if _, err := io.Copy(server, client); err == nil {
			_ = server.CloseWrite()
		} else if p.ctx.Err() == nil {
			reset()
		}
	})
	if _, err := io.Copy(client, server); err != nil {
		reset()
	}
	_ = client.CloseWrite()
}

// connect returns nil if nothing listens on port inside.
func (p *publisher) connect(port uint16) *net.TCPConn {
	// A server that was told "localhost" may be on either.
	for _, addr := range []netip.Addr{loopback4, loopback6} {
		if server, err := p.dialer.Dial(p.ctx, netip.AddrPortFrom(addr, port)); err == nil {
			return server.(*net.TCPConn)
		}
	}
	return nil
}

// servePublished is init's side. It returns when the host closes the socket.
func servePublished(socket *os.File) {
	if host, err := attach.Adopt(socket); err == nil {
		attach.ServeDials(host, attach.DialWithin(publishDialTimeout))
	}
}
