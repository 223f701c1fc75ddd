package tee

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/output"
)

// A pipe stands in for a stream, and relays to it.
type pipe struct {
	commandEnd, stream *os.File
	src, dst           int
	sink               Sink

	relayed  int64
	canSkip  bool   // src has been enlarged, and dst takes data
	bounce   []byte // nil while dst takes splice
	writeErr error
	done     chan error
}

func newPipe(stream *os.File, sink Sink) (*pipe, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	p := &pipe{
		commandEnd: os.NewFile(uintptr(ends[1]), "pipe"), stream: stream,
		src: ends[0], dst: int(stream.Fd()), sink: sink, done: make(chan error, 1),
	}
	go func() {
		p.relay()
		// If the reader has gone, the command's next write now fails as it would have.
		p.done <- errors.Join(p.writeErr, unix.Close(p.src))
	}()
	return p, nil
}

func (p *pipe) finish() <-chan error {
	_ = p.commandEnd.Close()
	return p.done
}

// relay returns once the writers or the reader have gone.
func (p *pipe) relay() {
	buffer := make([]byte, 64<<10)
	for {
		fds := []unix.PollFd{{Fd: int32(p.src), Events: unix.POLLIN}, {Fd: int32(p.dst)}}
		if _, err := unix.Poll(fds, -1); errors.Is(err, unix.EINTR) { // after another error, the read waits
			continue
		}
		readerGone := fds[1].Revents != 0
		if readerGone && fds[0].Revents == 0 {
			return
		}
		for left := max(p.skipFlood(), 1); left > 0; {
			n, err := unix.Read(p.src, buffer)
			if errors.Is(err, unix.EINTR) {
				continue
			} else if n <= 0 {
				return
			}
			_, _ = p.sink.Write(buffer[:n])
			if !p.write(buffer[:n]) {
				return
			}
			p.count(n)
			left -= n
		}
	}
}

// count enlarges the pipes once the head is kept. Until then they have the usual size, so
// that a command gets no further ahead of a reader that is about to leave.
func (p *pipe) count(n int) {
	if p.relayed += int64(n); p.relayed >= output.HeadSize && p.relayed-int64(n) < output.HeadSize {
		_, err := unix.FcntlInt(uintptr(p.src), unix.F_SETPIPE_SZ, 4*floodTail)
		p.canSkip = err == nil
		_, _ = unix.FcntlInt(uintptr(p.dst), unix.F_SETPIPE_SZ, 4*floodTail) // if it is a pipe, for fewer wake-ups
	}
}

// skipFlood passes on, without a copy, all but the last of the bytes that wait, for as
// long as more come. It returns how many wait.
func (p *pipe) skipFlood() (waiting int) {
	// A flood's writer may lose its processor for a while. Other output is not held up.
	const pause, floodPauses = 100 * time.Microsecond, 50
	for before, patience := 0, 0; p.canSkip; before = waiting {
		waiting, _ = unix.IoctlGetInt(p.src, unix.TIOCINQ)
		switch {
		case waiting > floodTail:
			n, err := p.pass(waiting - floodTail)
			if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
				p.awaitRoom()
			} else if p.canSkip = err == nil; p.canSkip {
				p.sink.Skip(n)
				waiting, patience = waiting-n, floodPauses
			}
			if waiting > floodTail {
				continue
			}
		case waiting == before && patience == 0:
			return waiting
		case waiting == before:
			patience--
		}
		_ = unix.Nanosleep(new(unix.NsecToTimespec(pause.Nanoseconds())), nil)
	}
	return 0
}

// pass moves up to n bytes on. A file that is appended to takes no splice.
func (p *pipe) pass(n int) (int, error) {
	if p.bounce == nil {
		if moved, err := unix.Splice(p.src, nil, p.dst, nil, n, 0); !errors.Is(err, unix.EINVAL) {
			return int(moved), err
		}
		p.bounce = make([]byte, floodTail)
	}
	n, err := unix.Read(p.src, p.bounce[:min(n, len(p.bounce))])
	if err == nil && (!p.write(p.bounce[:n]) || p.writeErr != nil) {
		err = unix.EPIPE // which relay then meets for itself
	}
	return n, err
}

// write reports false if the reader has gone. After any other failure it drops all
// data, since a full disk must not end the command.
func (p *pipe) write(data []byte) bool {
	for len(data) > 0 && p.writeErr == nil {
		switch n, err := unix.Write(p.dst, data); {
		case err == nil:
			data = data[n:]
		case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
			p.awaitRoom()
		case errors.Is(err, unix.EPIPE), errors.Is(err, unix.ECONNRESET):
			return false
		default:
			p.writeErr, p.canSkip = fmt.Errorf("cannot write the command's output to %s: %w", p.stream.Name(), err), false
		}
	}
	return true
}

func (p *pipe) awaitRoom() {
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(p.dst), Events: unix.POLLOUT}}, -1)
}
