package attach

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"
)

const (
	// dialTimeout is reached only if a server's backlog is full.
	dialTimeout   = 2 * time.Second
	answerTimeout = 5 * dialTimeout
)

// ErrNoServer means that nothing in the sandbox accepts connections at an address.
var ErrNoServer = errors.New("nothing in the sandbox listens there")

// A Dialer is the proxy's end of a socket of the kind [Dial]. The sandbox makes
// each connection in its own network, so none can lead to the proxy's host.
type Dialer struct {
	conn *net.UnixConn
	turn chan struct{} // one question at a time
}

// NewDialer makes a Dialer from a copy of file.
func NewDialer(file *os.File) (*Dialer, error) {
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	local, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("it is not a Unix socket"), conn.Close())
	}
	return &Dialer{local, make(chan struct{}, 1)}, nil
}

// Close also ends a Dial that is under way.
func (d *Dialer) Close() error { return d.conn.Close() }

// Dial returns a TCP connection to addr in the sandbox.
func (d *Dialer) Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := errors.Join(d.conn.SetDeadline(time.Now().Add(answerTimeout)), send(d.conn, dial, []byte(addr.String()), nil)); err != nil {
		return nil, err
	}
	answer, files, err := receive(d.conn)
	for err == nil && string(answer.body) != addr.String() { // to a question that was given up
		closeAll(files)
		answer, files, err = receive(d.conn)
	}
	defer closeAll(files)
	switch {
	case err != nil:
		return nil, err
	case len(files) != 1:
		return nil, ErrNoServer
	}
	return net.FileConn(files[0])
}

// ServeDials is the sandbox's end. It closes conn once the other end is closed.
func ServeDials(conn *net.UnixConn) {
	defer conn.Close()
	for {
		question, files, err := receive(conn)
		if closeAll(files); err != nil || question.verb != dial || answerDial(conn, question.body) != nil {
			return
		}
	}
}

func answerDial(conn *net.UnixConn, addr []byte) error {
	server, err := net.DialTimeout("tcp", string(addr), dialTimeout)
	if err != nil {
		return send(conn, dial, addr, nil)
	}
	defer server.Close()
	raw, err := server.(*net.TCPConn).SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = send(conn, dial, addr, []int{int(fd)}) })
	return errors.Join(controlErr, err)
}
