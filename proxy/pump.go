package proxy

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/proxy/internal/sniff"
)

// stint is how long a pump keeps its goroutine before it is parked in the idlePoller.
const stint = 50 * time.Millisecond

// errStintOver asks for a pump to be run again, on a new goroutine.
var errStintOver = errors.New("the pump's stint is over")

// pump is one direction of a tunnel. It holds a buffer only while it has bytes
// to move, so that an idle tunnel costs little more than its two sockets.
type pump struct {
	src       source
	dst       net.Conn
	count     *atomic.Int64
	quota     *quota
	filter    sniff.Filter // nil once it is done
	dstFailed bool
	ended     atomic.Bool
	whole     atomic.Bool // it has passed on all up to the end of src
	ticket    ticket      // guarded by the idlePoller's mutex
	err       error       // why it ended
}

// A ticket names one stay of a pump in the idlePoller. Zero names none.
type ticket int32

const bufferSize = 32 << 10

type buffer [bufferSize]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// run returns nil at the end of src, or errStintOver before that.
func (p *pump) run(early []byte) error {
	if err := p.forward(early); err != nil {
		return err
	}
	p.src.startStint()
	for {
		buf, n, readErr := p.src.read()
		var err error
		if buf != nil {
			err = p.forward(buf[:n])
			buffers.Put(buf)
		}
		if err == nil && n == bufferSize {
			err = p.splice()
		}
		switch {
		case err != nil:
			return err
		case errors.Is(readErr, io.EOF):
			return p.flush()
		case p.src.raw != nil && errors.Is(readErr, os.ErrDeadlineExceeded):
			return errStintOver
		case readErr != nil:
			return readErr
		}
	}
}

func (p *pump) forward(chunk []byte) error {
	if p.filter != nil && len(chunk) > 0 {
		send, done, err := p.filter.Feed(chunk)
		if err != nil {
			return err
		}
		if chunk = send; done {
			p.filter = nil
		}
	}
	return p.write(chunk)
}

func (p *pump) flush() error {
	if p.filter == nil {
		return nil
	}
	rest, err := p.filter.End()
	if err != nil {
		return err
	}
	return p.write(rest)
}

// Write sends chunk, with no filter.
func (p *pump) Write(chunk []byte) (int, error) {
	n, err := p.dst.Write(chunk)
	return n, p.wrote(int64(n), err)
}

func (p *pump) write(chunk []byte) (err error) {
	if len(chunk) > 0 {
		_, err = p.Write(chunk)
	}
	return err
}

func (p *pump) wrote(n int64, err error) error {
	p.count.Add(n)
	p.dstFailed = err != nil
	return err
}

// splice moves bulk data inside the kernel. It asks only for what has already
// arrived, because io.Copy holds a pipe for as long as it waits.
func (p *pump) splice() error {
	n := p.bulk()
	if n < bufferSize || !p.quota.splices.acquire(1, maxSplices) {
		return nil
	}
	defer p.quota.splices.release(1)
	p.src.endStint() // or its end would look like a failure of dst
	defer p.src.startStint()
	for ; n >= bufferSize; n = p.bulk() {
		if err := p.wrote(io.CopyN(p.dst, p.src.conn, int64(n))); err != nil {
			return err
		}
	}
	return nil
}

// bulk returns how many bytes have arrived that no filter needs to see.
func (p *pump) bulk() int {
	if p.src.raw == nil {
		return 0
	}
	n := spliceable(p.src.raw)
	if p.filter != nil && !p.filter.Skippable() { // asked after they were counted
		return 0
	}
	return n
}

// source reads a connection into borrowed buffers.
type source struct {
	conn net.Conn
	size int             // of one read
	raw  syscall.RawConn // nil unless conn is a bare socket
}

func newSource(conn net.Conn, size int) source {
	s := source{conn: conn, size: size}
	switch conn.(type) {
	case *net.TCPConn, *net.UnixConn: // by type, so as not to read past a wrapper
		if raw, err := conn.(syscall.Conn).SyscallConn(); err == nil {
			s.raw = raw
		}
	}
	return s
}

// startStint makes reads of a bare socket fail once a stint is over. If the
// deadline cannot be set, the connection is closed and they fail anyway.
func (s *source) startStint() {
	if s.raw != nil {
		_ = s.conn.SetReadDeadline(time.Now().Add(stint))
	}
}

func (s *source) endStint() { _ = s.conn.SetReadDeadline(time.Time{}) }

// await returns when a read of a bare socket has something to tell. It fits in
// the smallest stack.
func (s *source) await() {
	s.endStint()
	_ = s.raw.Read(readable) // the read finds the error
}

// readable polls, since a peek would take a socket's error away.
func readable(fd uintptr) bool {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return n > 0 || err != nil
}

// read waits for bytes. The caller returns buf to the pool, unless it is nil.
func (s *source) read() (buf *buffer, n int, err error) {
	if s.raw == nil {
		buf = buffers.Get().(*buffer)
		n, err = s.conn.Read(buf[:s.size])
		return buf, n, err
	}
	waitErr := s.raw.Read(func(fd uintptr) (done bool) {
		buf = buffers.Get().(*buffer)
		for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
			n, err = syscall.Read(int(fd), buf[:s.size])
		}
		if errors.Is(err, syscall.EAGAIN) {
			buffers.Put(buf)
			buf = nil
		}
		return buf != nil
	})
	switch {
	case waitErr != nil:
		return nil, 0, waitErr
	case err != nil:
		return buf, 0, err
	case n == 0:
		return buf, 0, io.EOF
	}
	return buf, n, nil
}
