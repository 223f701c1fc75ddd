package wire

import (
	"errors"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-yamux/v5"
)

// A Session carries many streams over one.
type Session = yamux.Session

// A Stream is one of a Session's.
type Stream = yamux.Stream

// Bounds on what the other side can make this one hold. Each stream starts with room for 256 KiB.
const (
	MaxStreams = 2048
	maxWindow  = 4 << 20
	maxGrowth  = 32 << 20 // of all windows together
)

// frameSize is large, since a system call is slow in gVisor.
const frameSize = 256 << 10

// NewSession takes over conn. It ends once the other side has been silent for 40 seconds.
func NewSession(conn io.ReadWriteCloser, isHost bool) (*Session, error) {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout = 10*time.Second, 30*time.Second
	config.MaxIncomingStreams, config.AcceptBacklog, config.MaxStreamWindowSize = MaxStreams, 1024, maxWindow
	config.LogOutput, config.WriteCoalesceDelay = io.Discard, 0
	config.MaxMessageSize = frameSize
	if !isHost { // which trusts its peer, and takes the downloads
		config.InitialStreamWindowSize, config.ReadBufSize = 2*frameSize, frameSize
	}
	var grown atomic.Int64
	newWindow := func() (yamux.MemoryManager, error) { return &window{total: &grown}, nil }
	if isHost {
		return yamux.Client(plainConn{ReadWriteCloser: conn}, config, newWindow)
	}
	return yamux.Server(plainConn{ReadWriteCloser: conn}, config, newWindow)
}

// A window counts a stream's growth towards its session's.
type window struct {
	total *atomic.Int64
	own   atomic.Int64
}

func (w *window) ReserveMemory(size int, priority uint8) error {
	if priority == math.MaxUint8 { // its first room
		return nil
	} else if w.total.Load()+int64(size) > maxGrowth {
		return errors.New("the windows are large enough")
	}
	w.own.Add(int64(size))
	w.total.Add(int64(size))
	return nil
}

func (w *window) ReleaseMemory(int) {}

func (w *window) Done() { w.total.Add(-w.own.Swap(0)) }

// A plainConn has no addresses and no deadlines. The pings tell when it is stuck.
type plainConn struct{ io.ReadWriteCloser }

func (plainConn) LocalAddr() net.Addr              { return nil }
func (plainConn) RemoteAddr() net.Addr             { return nil }
func (plainConn) SetDeadline(time.Time) error      { return nil }
func (plainConn) SetReadDeadline(time.Time) error  { return nil }
func (plainConn) SetWriteDeadline(time.Time) error { return nil }

// Pipes are a stream's two directions.
type Pipes struct {
	io.ReadCloser
	io.WriteCloser
}

// Close closes both.
func (p Pipes) Close() error { return errors.Join(p.WriteCloser.Close(), p.ReadCloser.Close()) }

// Finish ends a stream from which nothing more will be read. What was written still arrives.
func Finish(s *Stream) {
	_ = s.CloseWrite()
	_ = s.Reset()
}

// A HalfCloser is a TCP or Unix connection.
type HalfCloser interface {
	net.Conn
	CloseWrite() error
}

// Splice copies both ways until both have ended, and closes both. A reset is passed on as one, so
// that a part does not look like the whole. toStream and toConn are called as each way ends.
func Splice(conn HalfCloser, s *Stream, toStream, toConn func()) {
	defer conn.Close()
	defer Finish(s)
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		defer toStream()
		if readErr := Copy(s, conn); readErr != nil {
			_ = s.Reset()
		} else {
			_ = s.CloseWrite()
		}
	})
	defer toConn()
	if readErr := Copy(conn, s); readErr == nil {
		_ = conn.CloseWrite()
	} else {
		Abort(conn)
	}
}

// Abort closes conn so that its peer sees an error, if it is TCP.
func Abort(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

// Copy returns only an error of from. After one of to, the other way finds that out.
func Copy(to io.Writer, from io.Reader) error {
	// Most connections are idle most of the time, so a large buffer has to be earned.
	const small, large = 4 << 10, frameSize - 12
	for buffer := make([]byte, small); ; {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return nil //nolint:nilerr // see above
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case n == small && len(buffer) == small:
			buffer = make([]byte, large)
		}
	}
}

// A Pending counts work for which the end of a run waits a while.
type Pending struct{ count atomic.Int64 }

// Add begins one piece, which done ends.
func (p *Pending) Add() (done func()) {
	p.count.Add(1)
	return func() { p.count.Add(-1) }
}

// Wait returns once there is none, or after five seconds.
func (p *Pending) Wait() {
	for deadline := time.Now().Add(5 * time.Second); p.count.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}
