package remote

import (
	"context"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"sbx/internal/backend/wire"
	"sbx/internal/output/tee"
	"sbx/internal/ptyrelay"
	"sbx/launcher"
)

// stdio joins files of the host to a command's standard streams on the far side.
type stdio struct {
	order     wire.Stdio
	streams   []*wire.Stream
	delivered chan struct{} // closed once all output has been written
	relay     *ptyrelay.Relay
	ownsRelay bool

	closing chan struct{}
	watch   sync.WaitGroup
}

const pollInterval = 100 * time.Millisecond

// openMainStdio puts a pseudo-terminal before the user's, unless the keeping of output has.
func (r *run) openMainStdio() (_ *stdio, err error) {
	files := [3]*os.File{r.streams.Stdin, r.streams.Stdout, r.streams.Stderr}
	relay, kept := r.streams.Terminal.(*ptyrelay.Relay)
	if !kept && r.streams.ForwardSignals {
		if relay, err = ptyrelay.Interpose(&files[0], &files[1], &files[2], io.Discard); err != nil {
			return nil, err
		}
	}
	if relay == nil {
		return r.session.openStdio(files, nil, nil)
	}
	s, err := r.session.openStdio(files, relay.File(), relay)
	if err == nil {
		s.ownsRelay = !kept
	} else if !kept {
		relay.Close()
	}
	return s, err
}

// openStdio makes a terminal there of those files that are slave. relay, if set, has its master side.
func (s *session) openStdio(files [3]*os.File, slave *os.File, relay *ptyrelay.Relay) (_ *stdio, err error) {
	joined := &stdio{delivered: make(chan struct{}), closing: make(chan struct{}), relay: relay}
	var outputs sync.WaitGroup
	for i, file := range files {
		ids := &joined.order.Streams
		switch {
		case file == nil:
			continue
		case file == slave && joined.order.Terminal != 0:
			ids[i] = joined.order.Terminal
			continue
		case i == 2 && tee.SameFile(file, files[1]): // one stream keeps their order
			ids[2] = ids[1]
			continue
		}
		stream, err := s.open(wire.OpStdio, nil)
		if err != nil {
			joined.close()
			return nil, err
		}
		switch ids[i], joined.streams = stream.StreamID(), append(joined.streams, stream); {
		case file == slave:
			joined.order.Terminal = ids[i]
			outputs.Go(joined.relayTerminal(stream, slave))
		case i == 0:
			go joined.sendInput(stream, file)
		default:
			outputs.Go(func() { receiveOutput(file, stream) })
		}
	}
	go func() {
		outputs.Wait()
		close(joined.delivered)
	}()
	return joined, nil
}

// receiveOutput resets the stream if the reader has gone, so that the command's next write fails.
func receiveOutput(to *os.File, from *wire.Stream) {
	defer wire.Finish(from)
	_ = wire.Copy(to, from)
}

func (s *stdio) sendInput(to *wire.Stream, from *os.File) {
	isTerminal := ptyrelay.IsTerminal(from)
	for buffer := make([]byte, 32<<10); !isTerminal || s.awaitKeys(from); {
		n, err := from.Read(buffer)
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			break
		}
	}
	_ = to.CloseWrite()
}

// awaitKeys keeps a run in the background from reading the shell's terminal, which would stop it.
func (s *stdio) awaitKeys(terminal *os.File) bool {
	for {
		select {
		case <-s.closing:
			return false
		case <-time.After(pollInterval):
		}
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(terminal.Fd()), Events: unix.POLLIN}}, 0); n > 0 && ptyrelay.InForeground(terminal) {
			return true
		}
	}
}

// relayTerminal makes slave pass bytes as they are, since the far terminal edits and echoes.
// It returns the function that shows the output.
func (s *stdio) relayTerminal(stream *wire.Stream, slave *os.File) (show func()) {
	fd := int(slave.Fd())
	_, _ = term.MakeRaw(fd) // it fails only after a hang-up
	if size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil {
		s.order.Size = *size
	}
	keys := make(chan wire.Keys)
	go func() {
		defer stream.CloseWrite() //nolint:errcheck // which is the hang-up
		for buffer := make([]byte, 4096); ; {
			n, err := slave.Read(buffer)
			if err != nil {
				return
			}
			select {
			case keys <- wire.Keys{Data: slices.Clone(buffer[:n])}:
			case <-s.closing:
				return
			}
		}
	}()
	var wantsKeys atomic.Bool
	wanted := make(chan struct{}, 1)
	s.watch.Go(func() {
		for size, tick := s.order.Size, time.Tick(pollInterval); ; {
			select {
			case <-s.closing:
				return
			case k := <-keys:
				_ = wire.Order(stream, k) // or the command has ended
				continue
			case <-wanted:
			case <-tick:
			}
			if s.relay != nil {
				if s.relay.Resize(); wantsKeys.Load() && s.relay.InForeground() {
					s.relay.Take()
				}
			}
			if now, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil && *now != size {
				size = *now
				_ = wire.Order(stream, wire.Keys{Size: now})
			}
		}
	})
	return func() {
		for screen, err := wire.ReadReport[wire.Screen](stream); err == nil; screen, err = wire.ReadReport[wire.Screen](stream) {
			if s.relay != nil {
				s.relay.Follow(screen.Modes)
			}
			if screen.WantsKeys && !wantsKeys.Swap(true) {
				wanted <- struct{}{}
			}
			_, _ = slave.Write(screen.Data) // after a hang-up, it is dropped
		}
	}
}

func (s *stdio) close() {
	close(s.closing)
	for _, stream := range s.streams {
		wire.Finish(stream)
	}
	if s.watch.Wait(); s.ownsRelay {
		s.relay.Close()
	}
}

// deliverOutput waits for the rest of the output. A reader that has stalled must not keep a run from
// ending that was told to. The run then ends as the command would have, had it been held up itself.
func (r *run) deliverOutput(ctx context.Context, s *stdio, exit *launcher.Exit, began time.Time) {
	defer s.close()
	var timeout <-chan time.Time
	if r.spec.Timeout > 0 {
		timeout = time.After(time.Until(began.Add(r.spec.Timeout)))
	}
	late := *exit
	if r.started && !exit.Interrupted && !exit.Stopped {
		select {
		case <-s.delivered:
			return
		case <-timeout:
			late.TimedOut = true
		case <-ctx.Done():
		case <-r.streams.Stop:
			late.Stopped, late.Code = true, 128+int(unix.SIGINT)
		case sig := <-r.signals:
			late.Interrupted, late.Code = true, 128+int(sig.(unix.Signal))
		}
	}
	if s.relay != nil {
		s.relay.Hurry()
	}
	if !r.started {
		return
	}
	select {
	case <-s.delivered:
	case <-time.After(3 * time.Second):
		r.Notice("the reader of the output had stalled, and has not got its end")
		*exit = late
	}
}
