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

	"sbx/proxy/internal/sniff"
)

// parkAfter is how long a pump keeps its goroutine. Then it is parked in the
// idlePoller, which gives a busy one a new goroutine at once.
const parkAfter = 50 * time.Millisecond

var errPark = errors.New("the pump is due to be parked")

// A pump is one direction of a tunnel. It holds a buffer only while it has bytes
// to move, so that an idle tunnel costs little more than its two sockets.
type pump struct {
	session *session
	src     source
	dst     net.Conn
	count   *atomic.Int64 // of the bytes sent
	filter  sniff.Filter  // nil once it is done

	parked    atomic.Bool
	ended     atomic.Bool
	whole     atomic.Bool // it has passed on all up to the end of src
	dstFailed bool
	err       error // why it ended
}

const bufferSize = 32 << 10

type buffer [bufferSize]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// run sends peeked and then src. It returns nil at the end of src, or errPark.
func (p *pump) run(peeked []byte) error {
	if err := p.forward(peeked); err != nil {
		return err
	}
	p.startParkTimer()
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
		case p.canPark() && errors.Is(readErr, os.ErrDeadlineExceeded):
			return errPark
		case readErr != nil:
			return readErr
		}
	}
}

func (p *pump) canPark() bool { return p.src.raw != nil && p.session.poller != nil }

// startParkTimer makes reads fail after parkAfter. If the deadline cannot be set,
// the connection is closed and they fail anyway.
func (p *pump) startParkTimer() {
	if p.canPark() {
		_ = p.src.conn.SetReadDeadline(time.Now().Add(parkAfter))
	}
}

// forward sends what the filter lets through of chunk.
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
	if n < bufferSize || !p.session.quota.splices.acquire(maxSplices) {
		return nil
	}
	defer p.session.quota.splices.release()
	_ = p.src.conn.SetReadDeadline(time.Time{}) // or the park timer would look like a failure of dst
	defer p.startParkTimer()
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

// backlogged reports whether p has yet to pass on bytes, or their end, that have arrived.
func (p *pump) backlogged() bool {
	src := newSource(socketOf(p.src.conn))
	return !p.ended.Load() && src.raw != nil && (spliceable(src.raw) > 0 || hungUp(src.conn))
}

// source reads a connection into pooled buffers.
type source struct {
	conn net.Conn
	raw  syscall.RawConn // nil unless conn is a bare socket
}

func newSource(conn net.Conn) source {
	s := source{conn: conn}
	switch conn.(type) {
	case *net.TCPConn, *net.UnixConn: // by type, so as not to read past a wrapper
		if raw, err := conn.(syscall.Conn).SyscallConn(); err == nil {
			s.raw = raw
		}
	}
	return s
}

// read waits for bytes. The caller returns buf to the pool, unless it is nil.
func (s *source) read() (buf *buffer, n int, err error) {
	if s.raw == nil {
		buf = buffers.Get().(*buffer)
		n, err = s.conn.Read(buf[:])
		return buf, n, err
	}
	waitErr := s.raw.Read(func(fd uintptr) (done bool) {
		buf = buffers.Get().(*buffer)
		for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
			n, err = syscall.Read(int(fd), buf[:])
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
