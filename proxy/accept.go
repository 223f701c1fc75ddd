package proxy

import (
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"sbx/internal/attach"
	"sbx/internal/hint"
)

// acceptPause is the wait for descriptors or memory to come free.
const acceptPause = 20 * time.Millisecond

// accept serves each connection that is within the session's quota.
func (s *session) accept(listener net.Listener, kind attach.Kind) error {
	spare := spareDescriptor{useless: kind == attach.Relay} // which drops what it has no descriptor for
	spare.hold()
	defer spare.release()
	for {
		conn, err := listener.Accept()
		switch errno, _ := errors.AsType[syscall.Errno](err); {
		case err == nil:
		case outOfDescriptors(err) && spare.release():
			continue
		case errno.Temporary() || outOfDescriptors(err) || errno == syscall.ENOBUFS || errno == syscall.ENOMEM:
			time.Sleep(acceptPause)
			continue
		default:
			return err
		}
		client, kind := &clientConn{Conn: conn}, kind
		if relayed, ok := conn.(*attach.Relayed); ok {
			client.Conn, client.relayedTo, kind = relayed.Conn, relayed.To, relayed.Kind
		}
		client.captured = kind == attach.Captured || kind == attach.HostPort
		if !spare.hold() {
			s.refuseOverloaded(client, kind, overloaded(hint.With(errNoDescriptors, descriptorAdvice)))
		} else if full := s.quota.acquireConn(); full != nil {
			s.refuseOverloaded(client, kind, full)
		} else {
			s.work.Add(1)
			client.onRelease = func() {
				s.quota.releaseConn()
				s.work.Done()
			}
			go s.serveClient(client, kind)
		}
	}
}

// serveClient gives client to the owner for its kind of listener.
func (s *session) serveClient(client *clientConn, kind attach.Kind) {
	switch kind {
	case attach.Captured:
		s.serveCaptured(client)
	case attach.HostPort:
		s.serveHostPort(client)
	case attach.DNSStream:
		s.nameServer.serveStream(client)
	default:
		s.serveProxyClient(client)
	}
}

// refuseOverloaded refuses a connection before it has named a target, so it gets
// no row.
func (s *session) refuseOverloaded(client *clientConn, kind attach.Kind, why *failure) {
	s.warn(why)
	if kind == attach.DNSStream || !s.quota.refusals.acquire(maxRefusals) {
		reset(client)
		return
	}
	client.onRelease = func() { s.quota.refusals.release() }
	s.work.Go(func() { client.refuse(s.ctx, why) })
}

// warn reports a session's first overload. A flood must not fill a terminal.
func (s *session) warn(why *failure) {
	if s.Warn != nil && !s.warned.Swap(true) {
		s.work.Go(func() { s.Warn(why.err) })
	}
}

func outOfDescriptors(err error) bool {
	if failed, ok := errors.AsType[*net.DNSError](err); ok { // which keeps only the text
		return strings.Contains(failed.Err, syscall.EMFILE.Error())
	}
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// spareDescriptor is given up when there is no other, so that a client can be
// accepted and told so. It would otherwise wait in the backlog.
type spareDescriptor struct {
	fd            int
	held, useless bool
}

// hold reports false if descriptors have run out.
func (s *spareDescriptor) hold() bool {
	if s.held || s.useless {
		return true
	}
	fd, err := syscall.Open(os.DevNull, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	s.fd, s.held = fd, err == nil
	return !outOfDescriptors(err)
}

// release reports whether it has freed a descriptor.
func (s *spareDescriptor) release() bool {
	if !s.held {
		return false
	}
	s.held = false
	return syscall.Close(s.fd) == nil
}
