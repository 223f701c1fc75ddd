package guest

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"sbx/internal/attach"
	"sbx/internal/backend/wire"
	"sbx/internal/ptyrelay"
)

// stdio joins a command's standard streams to those of the session.
type stdio struct {
	files    [3]*os.File // the command's ends
	terminal *terminal   // nil without one
	outputs  []*os.File  // our ends
}

// openStdio makes the terminal itself for the first command. For another, init does.
// signal sends what the terminal should, in a place whose terminals do not.
func (g *guest) openStdio(order wire.Stdio, first bool, signal func(syscall.Signal)) (_ *stdio, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := new(stdio)
	for i, id := range order.Streams {
		stream := g.stdio[id]
		switch delete(g.stdio, id); {
		case id == 0:
		case i == 2 && id == order.Streams[1]:
			s.files[2] = s.files[1]
		case id == order.Terminal:
			if s.terminal == nil {
				s.terminal = &terminal{stream: stream, size: order.Size}
				if e := g.open.Enclosure; e != nil && e.NoTerminalSignals {
					s.terminal.signal = signal
				}
				if first {
					err = s.terminal.open()
				}
			}
			s.files[i] = s.terminal.slave
		case i == 0:
			s.files[0], err = input(stream)
		default:
			s.files[i], err = s.output(stream)
		}
		if err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

func input(from *wire.Stream) (*os.File, error) {
	r, w, err := os.Pipe()
	if err == nil {
		go func() {
			defer wire.Finish(from)
			defer w.Close()
			_, _ = io.Copy(w, from) // the command need not read it
		}()
	}
	return r, err
}

func (s *stdio) output(to *wire.Stream) (*os.File, error) {
	r, w, err := os.Pipe()
	if err == nil {
		s.outputs = append(s.outputs, r)
		go func() {
			defer wire.Finish(to)
			defer r.Close() // so that the command's next write fails, if the reader has gone
			if _, err := io.Copy(to, struct{ io.Reader }{r}); errors.Is(err, os.ErrDeadlineExceeded) {
				ptyrelay.CopyWaiting(to, r)
			}
		}()
	}
	return w, err
}

// close follows the command's end. What it has written is still sent.
func (s *stdio) close() {
	attach.CloseAll(s.files[:])
	for _, pipe := range s.outputs {
		_ = pipe.SetReadDeadline(time.Now())
	}
	if s.terminal != nil {
		s.terminal.close()
	}
}

// A terminal relays a pseudo-terminal to the user's. It implements launcher.Terminal.
type terminal struct {
	stream *wire.Stream
	size   unix.Winsize
	slave  *os.File // nil if init has made it
	master ptyrelay.Master
	signal func(syscall.Signal) // nil if the terminal sends them

	sending     sync.Mutex
	interrupted atomic.Bool
}

func (t *terminal) open() error {
	master, slave, err := pty.Open()
	if err != nil {
		return err
	}
	t.slave = slave
	return t.relay(master)
}

func (t *terminal) relay(master *os.File) (err error) {
	if t.master, err = ptyrelay.NewMaster(master); err != nil {
		return err
	}
	t.master.SetSize(t.size)
	go t.relayKeys()
	go func() {
		defer wire.Finish(t.stream)
		defer t.master.Close()
		if _, err := io.Copy(t, struct{ io.Reader }{t.master}); errors.Is(err, os.ErrDeadlineExceeded) {
			ptyrelay.CopyWaiting(t, t.master.File)
		}
	}()
	return nil
}

func (t *terminal) relayKeys() {
	for {
		keys, err := wire.ReadOrder[wire.Keys](t.stream)
		switch {
		case err != nil:
			_ = t.master.Close() // the user's terminal has hung up
			return
		case keys.Size != nil:
			if t.master.SetSize(*keys.Size); t.signal != nil {
				t.signal(unix.SIGWINCH)
			}
		case len(keys.Data) > 0:
			t.interrupted.Store(t.master.SignalOf(keys.Data[len(keys.Data)-1]) == unix.SIGINT)
			t.press(keys.Data)
		}
	}
}

// press ignores errors, which come only once the command has ended.
func (t *terminal) press(keys []byte) {
	for t.signal != nil {
		i := slices.IndexFunc(keys, func(key byte) bool { return t.master.SignalOf(key) != 0 })
		if i < 0 {
			break
		}
		_, _ = t.master.Write(keys[:i])
		_, _ = t.Write([]byte{'^', keys[i] ^ 0x40})
		t.signal(t.master.SignalOf(keys[i]))
		keys = keys[i+1:]
	}
	_, _ = t.master.Write(keys)
}

func (t *terminal) close() {
	if t.master.File == nil {
		wire.Finish(t.stream)
		return
	}
	_ = t.master.SetReadDeadline(time.Now())
}

// Write shows what the command has written.
func (t *terminal) Write(data []byte) (int, error) { return len(data), t.send(wire.Screen{Data: data}) }

func (t *terminal) send(screen wire.Screen) error {
	t.sending.Lock()
	defer t.sending.Unlock()
	screen.Modes = t.master.Modes()
	return wire.Report(t.stream, screen)
}

func (t *terminal) File() *os.File    { return t.slave }
func (t *terminal) Interrupted() bool { return t.interrupted.Load() }

// Take does not wait, since the launcher must go on if the user's terminal has stalled.
func (t *terminal) Take() { go func() { _ = t.send(wire.Screen{WantsKeys: true}) }() }

// The host sees to these by itself.

func (*terminal) Release()   {}
func (*terminal) Hurry()     {}
func (*terminal) Resize()    {}
func (*terminal) Typed() int { return 0 }
