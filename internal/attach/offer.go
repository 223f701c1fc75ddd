package attach

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"sbx/internal/text/printable"
)

// Kind says what a socket is for. A proxy refuses kinds that it does not know.
type Kind uint8

// The kinds of socket. All but the last two are on the sandbox's loopback. An offer may have
// several of one kind and none of another.
const (
	Proxy     Kind = iota + 1 // clients speak the HTTP proxy protocol to it
	Captured                  // connections to other addresses are redirected to it
	DNSPacket                 // the name server, on UDP
	DNSStream                 // the name server, on TCP
	HostPort                  // it stands for the same port on the host's loopback
	Dial                      // a Unix socket, on which a Dialer asks for connections to the sandbox's own servers
	Relay                     // a Unix socket, on which PassOn brings the connections of a sandbox that is elsewhere
)

// Socket is one socket that was opened inside a sandbox.
type Socket struct {
	Kind Kind
	File *os.File
}

const (
	maxSockets = 128  // in one offer
	maxRefusal = 4096 // bytes of its text
)

// An offer's body has one Kind for each descriptor. An answer's body is one of
// these bytes, which for a refusal is followed by the cause.
const (
	accepted = '+'
	refused  = '-'
)

// Offer sends sockets to the proxy and waits for its answer. The proxy's
// refusal is the error. The caller still owns the files, and should close them.
func Offer(conn *net.UnixConn, sockets []Socket) error {
	if len(sockets) == 0 || len(sockets) > maxSockets {
		return fmt.Errorf("an offer takes 1 to %d sockets, not %d", maxSockets, len(sockets))
	}
	kinds, files := make([]byte, len(sockets)), make([]syscall.Conn, len(sockets))
	for i, socket := range sockets {
		kinds[i], files[i] = byte(socket.Kind), socket.File
	}
	if err := Send(conn, kinds, files...); err != nil {
		return fmt.Errorf("offer sockets to the proxy: %w", err)
	}

	answer, unwanted, err := Receive(conn)
	CloseAll(unwanted)
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("the proxy closed the connection without an answer")
	case err != nil:
		return fmt.Errorf("read the proxy's answer: %w", err)
	case len(answer) == 1 && answer[0] == accepted:
		return nil
	case len(answer) > 0 && answer[0] == refused:
		return fmt.Errorf("the proxy refused the sandbox: %s", printable.Line(string(answer[1:])))
	}
	return errors.New("read the proxy's answer: unexpected message")
}

// ReceiveOffer waits for an offer. The caller owns the files, and must call
// [Answer]. The error is [io.EOF] if the other side closed without sending anything.
func ReceiveOffer(conn *net.UnixConn) ([]Socket, error) {
	kinds, files, err := Receive(conn)
	switch {
	case errors.Is(err, io.EOF):
		return nil, io.EOF
	case err != nil:
		return nil, fmt.Errorf("read the sandbox's offer: %w", err)
	case len(files) == 0 || len(files) > maxSockets || len(files) != len(kinds):
		CloseAll(files)
		return nil, fmt.Errorf("read the sandbox's offer: it names %d sockets and carries %d", len(kinds), len(files))
	}
	sockets := make([]Socket, len(files))
	for i, file := range files {
		sockets[i] = Socket{Kind(kinds[i]), file}
	}
	return sockets, nil
}

// Answer accepts the offer if refusal is nil, and otherwise sends its text.
func Answer(conn *net.UnixConn, refusal error) error {
	if refusal == nil {
		return Send(conn, []byte{accepted})
	}
	text := refusal.Error()
	return Send(conn, append([]byte{refused}, text[:min(len(text), maxRefusal)]...))
}
