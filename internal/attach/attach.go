// Package attach is the protocol by which a sandbox hands its listening
// sockets to a proxy over a Unix stream socket.
//
// The sandbox's side calls [Offer]. The proxy's side calls [Receive] and then
// [Answer]. Nothing more is said: the connection stays open for as long as the
// sandbox wants to be served. Every descriptor made here is close-on-exec.
package attach

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"syscall"

	"sbx/internal/text/printable"
)

// Kind says what a socket is for. A proxy refuses kinds that it does not know.
type Kind uint8

// The kinds of socket. All but Dial are on the sandbox's loopback. An offer may have
// several of one kind and none of another.
const (
	Proxy     Kind = iota + 1 // clients speak the HTTP proxy protocol to it
	Captured                  // connections to other addresses are redirected to it
	DNSPacket                 // the name server, on UDP
	DNSStream                 // the name server, on TCP
	HostPort                  // it stands for the same port on the host's loopback
	Dial                      // a Unix socket, on which a Dialer asks for connections to the sandbox's own servers
)

// Socket is one socket that was opened inside a sandbox.
type Socket struct {
	Kind Kind
	File *os.File
}

// maxSockets bounds an offer. Linux passes at most 253 descriptors at once.
const maxSockets = 128

// Pair returns the two ends of a new connection.
func Pair() (sandbox, proxy *net.UnixConn, err error) {
	// macOS has no SOCK_CLOEXEC. The lock keeps forks out of the gap.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}

	sandbox, sandboxErr := adopt(fds[0])
	proxy, proxyErr := adopt(fds[1])
	if err := errors.Join(sandboxErr, proxyErr); err != nil {
		for _, conn := range []*net.UnixConn{sandbox, proxy} {
			if conn != nil {
				conn.Close()
			}
		}
		return nil, nil, err
	}
	return sandbox, proxy, nil
}

// adopt turns a Unix stream socket into a connection, and closes fd.
func adopt(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "attach")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// Offer sends sockets to the proxy and waits for its answer. The proxy's
// refusal is the error. The caller still owns the files, and should close them.
func Offer(conn *net.UnixConn, sockets []Socket) error {
	if len(sockets) == 0 || len(sockets) > maxSockets {
		return fmt.Errorf("an offer takes 1 to %d sockets, not %d", maxSockets, len(sockets))
	}
	kinds, fds := make([]byte, len(sockets)), make([]int, len(sockets))
	for i, socket := range sockets {
		kinds[i] = byte(socket.Kind)
		// File.Fd would make the socket blocking, for the proxy's copy too.
		raw, err := socket.File.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { fds[i] = int(fd) })
		}
		if err != nil {
			return fmt.Errorf("offer a socket: %w", err)
		}
	}
	err := send(conn, offer, kinds, fds)
	runtime.KeepAlive(sockets)
	if err != nil {
		return fmt.Errorf("offer sockets to the proxy: %w", err)
	}

	reply, files, err := receive(conn)
	closeAll(files)
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("the proxy closed the connection without an answer")
	case err != nil:
		return fmt.Errorf("read the proxy's answer: %w", err)
	case reply.verb == accept:
		return nil
	case reply.verb == refuse:
		return fmt.Errorf("the proxy refused the sandbox: %s", printable.Line(string(reply.body)))
	}
	return fmt.Errorf("read the proxy's answer: unexpected message of type %d", reply.verb)
}

// Receive waits for an offer. The caller owns the files, and owes an [Answer].
// The error is [io.EOF] if the other side closed without sending anything.
func Receive(conn *net.UnixConn) ([]Socket, error) {
	msg, files, err := receive(conn)
	switch {
	case errors.Is(err, io.EOF):
		return nil, io.EOF
	case err != nil:
	case msg.verb != offer:
		err = fmt.Errorf("unexpected message of type %d", msg.verb)
	case len(files) == 0 || len(files) != len(msg.body):
		err = fmt.Errorf("it names %d sockets and carries %d", len(msg.body), len(files))
	}
	if err != nil {
		closeAll(files)
		return nil, fmt.Errorf("read the sandbox's offer: %w", err)
	}
	sockets := make([]Socket, len(files))
	for i, file := range files {
		sockets[i] = Socket{Kind(msg.body[i]), file}
	}
	return sockets, nil
}

// Answer accepts the offer if refusal is nil, and otherwise sends its text.
func Answer(conn *net.UnixConn, refusal error) error {
	if refusal == nil {
		return send(conn, accept, nil, nil)
	}
	text := []byte(refusal.Error())
	return send(conn, refuse, text[:min(len(text), maxBody)], nil)
}
