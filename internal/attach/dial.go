package attach

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"
)

// answerTimeout is longer than any that is given to [ServeDials].
const answerTimeout = 10 * time.Second

// ErrNoServer means that nothing in the sandbox accepts connections at an address.
var ErrNoServer = errors.New("nothing in the sandbox listens there")

// A Dialer is the host's end of a socket such as one of the kind [Dial]. The sandbox makes
// each connection in its own network, so none can lead to the host.
//
// A request is an address. The answer repeats it, and carries the connection if
// there is one.
type Dialer struct {
	conn *net.UnixConn
	busy chan struct{} // holds a value while a request waits for its answer
	// relayed says that conn is a [Relay], over which each request gets a socket of its own.
	relayed bool
}

// NewDialer makes a Dialer from a socket, and closes file.
func NewDialer(file *os.File) (*Dialer, error) {
	conn, err := Adopt(file)
	if err != nil {
		return nil, err
	}
	return DialerOn(conn), nil
}

// DialerOn makes a Dialer that takes over conn.
func DialerOn(conn *net.UnixConn) *Dialer { return &Dialer{conn: conn, busy: make(chan struct{}, 1)} }

// Close also ends a Dial that is under way.
func (d *Dialer) Close() error { return d.conn.Close() }

// Dial returns a TCP connection to addr in the sandbox.
func (d *Dialer) Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	if d.relayed {
		return dialRelayed(ctx, d.conn, addr)
	}
	select {
	case d.busy <- struct{}{}:
		defer func() { <-d.busy }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := errors.Join(d.conn.SetDeadline(time.Now().Add(answerTimeout)), Send(d.conn, []byte(addr.String()))); err != nil {
		return nil, err
	}
	answer, files, err := Receive(d.conn)
	for err == nil && string(answer) != addr.String() { // answers a request that timed out
		CloseAll(files)
		answer, files, err = Receive(d.conn)
	}
	defer CloseAll(files)
	switch {
	case err != nil:
		return nil, err
	case len(files) != 1:
		return nil, ErrNoServer
	}
	return net.FileConn(files[0])
}

// A DialFunc connects to a server in a sandbox.
type DialFunc func(netip.AddrPort) (*net.TCPConn, error)

// DialWithin returns one for the caller's own network, which waits up to timeout for each server.
func DialWithin(timeout time.Duration) DialFunc {
	return func(addr netip.AddrPort) (*net.TCPConn, error) {
		return (&net.Dialer{Timeout: timeout}).DialTCP(context.Background(), "tcp", netip.AddrPort{}, addr)
	}
}

// ServeDials is the sandbox's end. It closes conn once the other end is closed.
func ServeDials(conn *net.UnixConn, dial DialFunc) {
	defer conn.Close()
	for {
		request, files, err := Receive(conn)
		if CloseAll(files); err != nil || answerDial(conn, request, dial) != nil {
			return
		}
	}
}

func answerDial(conn *net.UnixConn, request []byte, dial DialFunc) error {
	addr, err := netip.ParseAddrPort(string(request))
	if err != nil {
		return err
	}
	server, err := dial(addr)
	if err != nil {
		return Send(conn, request)
	}
	defer server.Close()
	return Send(conn, request, server)
}
