package attach

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
)

// A Relayed connection stands for one that a sandbox on another machine has made.
type Relayed struct {
	net.Conn
	Kind Kind           // of the listener at which it arrived there
	To   netip.AddrPort // where it was going
}

// PassOn sends conn, as a Relayed one, over a socket of the kind Relay. The caller still owns conn.
func PassOn(relay *net.UnixConn, conn *net.TCPConn, kind Kind, to netip.AddrPort) error {
	body, err := to.AppendBinary([]byte{byte(kind)})
	if err != nil {
		return err
	}
	return Send(relay, body, conn)
}

// ListenRelay returns a listener whose connections are *Relayed, and closes file. The
// Dialer uses the socket's other direction, since one sbx may have a thousand of them.
func ListenRelay(file *os.File) (net.Listener, *Dialer, error) {
	conn, err := Adopt(file)
	if err != nil {
		return nil, nil, err
	}
	closed := make(chan struct{})
	return relayListener{conn, closed, sync.OnceFunc(func() { close(closed) })}, &Dialer{conn: conn, relayed: true}, nil
}

func dialRelayed(ctx context.Context, relay *net.UnixConn, addr netip.AddrPort) (net.Conn, error) {
	ours, theirs, err := Pair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	err = Send(relay, nil, theirs)
	if theirs.Close(); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = ours.Close() })()
	return DialerOn(ours).Dial(ctx, addr)
}

// ServeRelayedDials is ServeDials for the socket that PassOn takes. It returns once that is closed.
func ServeRelayedDials(relay *net.UnixConn, dial DialFunc) {
	for {
		_, files, err := Receive(relay)
		if err != nil && !errors.Is(err, errDropped) {
			return
		}
		for _, file := range files {
			if conn, err := Adopt(file); err == nil {
				go ServeDials(conn, dial)
			}
		}
	}
}

type relayListener struct {
	conn       *net.UnixConn
	closed     <-chan struct{}
	markClosed func()
}

func (l relayListener) Accept() (net.Conn, error) {
	for {
		body, files, err := Receive(l.conn)
		switch {
		case errors.Is(err, io.EOF): // like any listener of a sandbox that has ended, it is just idle
			<-l.closed
			return nil, net.ErrClosed
		case errors.Is(err, errDropped):
			continue
		case err != nil:
			return nil, err
		}
		relayed, err := newRelayed(body, files)
		if CloseAll(files); err == nil {
			return relayed, nil
		}
	}
}

func newRelayed(body []byte, files []*os.File) (r *Relayed, err error) {
	if len(body) == 0 || len(files) != 1 {
		return nil, ErrNotSbx
	}
	r = &Relayed{Kind: Kind(body[0])}
	if err = r.To.UnmarshalBinary(body[1:]); err == nil {
		r.Conn, err = net.FileConn(files[0])
	}
	return r, err
}

func (l relayListener) Close() error {
	l.markClosed()
	return l.conn.Close()
}

func (l relayListener) Addr() net.Addr { return l.conn.LocalAddr() }

// TCPPair returns the two ends of a new connection on loopback. Unlike those of Pair, they can be reset.
func TCPPair() (ours, theirs *net.TCPConn, err error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if ours, err = net.DialTCP("tcp4", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		return nil, nil, err
	}
	for {
		if theirs, err = listener.AcceptTCP(); err != nil {
			return nil, nil, errors.Join(err, ours.Close())
		} else if theirs.RemoteAddr().String() == ours.LocalAddr().String() {
			return ours, theirs, nil
		}
		theirs.Close() // a stranger was quicker
	}
}
