// Package ptyrelay puts a pseudo-terminal between a command and the user's terminal,
// so that sbx sees what the command shows. Start at [Interpose].
//
// Output is always relayed. Keys are relayed only between [Relay.Take] and
// [Relay.Release], so that a pager or a calling script has them otherwise.
package ptyrelay

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// A Relay joins the user's terminal to the master side of a pseudo-terminal.
// FullScreen may be called at any time, and its other methods by one goroutine.
type Relay struct {
	user, master device
	slave        *os.File     // nil after Join
	initial      unix.Termios // of the pseudo-terminal
	kept         io.Writer
	piped        bool // stdout goes elsewhere, perhaps to a program that uses the terminal too

	reading, typing sync.WaitGroup
	interrupted     atomic.Bool // the last key was Ctrl-C, and made a signal
	altScreen       atomic.Bool
	taken           atomic.Bool
	far             atomic.Pointer[Modes] // nil unless the command has another terminal behind this one

	mu         sync.Mutex   // keeps output in order, and in step with the modes
	saved, raw unix.Termios // of the user's terminal, while it is taken
	buffer     [8 << 10]byte
}

// Interpose replaces each of the streams that is the user's terminal with a new
// pseudo-terminal, whose output also goes to the writer kept. It returns nil, and replaces
// nothing, if neither stdout nor stderr is that terminal.
func Interpose(stdin, stdout, stderr **os.File, kept io.Writer) (*Relay, error) {
	terminal := find(*stdout, *stderr)
	if terminal == nil {
		return nil, nil
	}
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	r, err := Join(terminal, master, kept)
	if err != nil {
		return nil, errors.Join(err, slave.Close())
	}
	r.slave, r.piped = slave, !sameTerminal(*stdout, terminal)
	for _, stream := range []**os.File{stdin, stdout, stderr} {
		if sameTerminal(*stream, terminal) {
			*stream = slave
		}
	}
	return r, nil
}

// Join relays between terminal and master, which it takes over and gives the
// terminal's size and modes.
func Join(terminal, master *os.File, kept io.Writer) (_ *Relay, err error) {
	r := &Relay{kept: kept}
	if r.master, err = adopt(master); err != nil {
		return nil, err
	}
	if r.user, err = reopen(terminal); err != nil {
		return nil, errors.Join(err, r.master.Close())
	}
	r.master.set(r.user.modes())
	r.initial = r.master.modes()
	r.Resize()
	r.reading.Go(func() {
		raw, _ := r.master.SyscallConn() // it is open
		for more := true; more; {
			if raw.Read(func(fd uintptr) (done bool) { done, more = r.show(int(fd)); return done }) != nil {
				return
			}
		}
	})
	return r, nil
}

// File returns the command's side of the pseudo-terminal.
func (r *Relay) File() *os.File { return r.slave }

// Resize gives the pseudo-terminal the size of the user's.
func (r *Relay) Resize() {
	if size, err := unix.IoctlGetWinsize(r.user.fd, unix.TIOCGWINSZ); err == nil {
		r.master.control(func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size) })
	}
}

// FullScreen reports whether a line of text would land in a program's display.
func (r *Relay) FullScreen() bool {
	if far := r.far.Load(); far != nil {
		return r.altScreen.Load() || r.taken.Load() && far.Keys
	}
	return r.altScreen.Load() || r.taken.Load() && r.master.modes().Lflag&unix.ICANON == 0
}

// show relays one read of output. It reports whether it need not wait for that, and
// whether more can come.
func (r *Relay) show(master int) (done, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n, err := unix.Read(master, r.buffer[:])
	if n <= 0 {
		return !errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR)
	}
	data := r.buffer[:n]
	if on, off := bytes.LastIndex(data, []byte("\x1b[?1049h")), bytes.LastIndex(data, []byte("\x1b[?1049l")); on != off {
		r.altScreen.Store(on > off)
	}
	_, _ = r.kept.Write(data)

	// Others write to the user's terminal too, so it goes on adding a carriage return
	// to each line for as long as the command's does.
	flags := modesOf(master).Oflag
	if far := r.far.Load(); far != nil && far.CRLF {
		flags |= unix.OPOST | unix.ONLCR
	}
	if r.taken.Load() && flags != r.raw.Oflag {
		r.raw.Oflag = flags
		r.user.set(r.raw)
	}
	if flags := r.user.modes().Oflag; flags&unix.OPOST != 0 && flags&unix.ONLCR != 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	}
	if _, err := r.user.Write(data); errors.Is(err, unix.EIO) {
		go r.hangUp()
	}
	return true, true
}

// flush relays the output that is waiting, which the kernel limits.
func (r *Relay) flush() {
	const mostReads = 64
	r.master.control(func(fd int) {
		for range mostReads {
			if done, more := r.show(fd); !done || !more {
				return
			}
		}
	})
}

// hangUp passes the loss of the user's terminal on to the command.
func (r *Relay) hangUp() { _ = r.master.Close() }

// Close relays the last output, and restores the user's terminal.
func (r *Relay) Close() {
	r.Release()
	r.hangUp()
	r.reading.Wait()
	_ = r.slave.Close()
	_ = r.user.Close()
}
