package proxy

import (
	"context"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// reset closes conn so that its peer sees an error, and not an end.
func reset(conn net.Conn) {
	if tcp, ok := socketOf(conn).(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // it is closed either way
		tcp.Close()          // before TLS can send its close alert
	}
	conn.Close()
}

// socketOf returns what lies below TLS and our own wrappers on conn.
func socketOf(conn net.Conn) net.Conn {
	for {
		wrapper, ok := conn.(interface{ NetConn() net.Conn })
		if !ok {
			return conn
		}
		conn = wrapper.NetConn()
	}
}

// closeWrite passes on the end of a direction, as well as conn is able to.
func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// hungUp reports whether the peer has stopped sending. It does not read, since
// the bytes that wait in the socket are for the other side.
func hungUp(conn net.Conn) bool {
	raw, ok := socketOf(conn).(syscall.Conn)
	if !ok {
		return false
	}
	socket, err := raw.SyscallConn()
	if err != nil {
		return true
	}
	var events int
	err = socket.Control(func(fd uintptr) {
		events, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: pollHangUp}}, 0) // if interrupted, the next call tells
	})
	return err != nil || events > 0
}

// onCancel is context.AfterFunc, but stop waits for a call in progress.
func onCancel(ctx context.Context, do func()) (stop func()) {
	done := make(chan struct{})
	prevent := context.AfterFunc(ctx, func() {
		defer close(done)
		do()
	})
	return func() {
		if !prevent() {
			<-done
		}
	}
}

// longAgo is a deadline that interrupts reads and writes at once.
var longAgo = time.Unix(1, 0)
