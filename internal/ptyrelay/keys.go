package ptyrelay

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Take makes the user's terminal raw, and relays its keys until Release. This
// process must be in the foreground.
func (r *Relay) Take() {
	if r.taken.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.saved = r.user.modes()
	if r.master.modes() == r.initial { // in the background, those were the line editor's
		r.master.set(r.saved)
	}
	ahead := r.typedAhead()
	r.raw = r.saved
	r.raw.Iflag &^= unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	r.raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	if r.piped { // a pager may read a Ctrl-C that is only a key
		r.raw.Lflag |= r.saved.Lflag & unix.ISIG
	}
	r.raw.Cc[unix.VMIN], r.raw.Cc[unix.VTIME] = 1, 0
	r.user.set(r.raw)
	r.taken.Store(true)
	r.setDeadline(time.Time{})
	r.typing.Go(func() { r.relayKeys(ahead) })
}

// typedAhead reads the lines that wait. In raw mode, a Ctrl-D among them would turn
// into a zero byte.
func (r *Relay) typedAhead() (keys []byte) {
	var line [4096]byte
	for r.saved.Lflag&unix.ICANON != 0 && len(keys) < len(line) {
		n, err := unix.Read(r.user.fd, line[:])
		if err != nil {
			break
		}
		if keys = append(keys, line[:n]...); n == 0 || line[n-1] != '\n' {
			keys = append(keys, r.saved.Cc[unix.VEOF])
		}
	}
	return keys
}

func (r *Relay) relayKeys(keys []byte) {
	buffer := make([]byte, 4096)
	for {
		if len(keys) > 0 {
			r.interrupted.Store(signalOf(r.master.modes(), keys[len(keys)-1]) == unix.SIGINT)
			if _, err := r.master.Write(keys); err != nil {
				return
			}
		}
		n, err := r.user.Read(buffer)
		if err != nil {
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				r.hangUp()
			}
			return
		}
		keys = buffer[:n]
	}
}

func (r *Relay) setDeadline(t time.Time) {
	_, _ = r.user.SetReadDeadline(t), r.master.SetWriteDeadline(t)
}

// Release relays the output so far, and undoes Take.
func (r *Relay) Release() {
	r.setDeadline(time.Now())
	r.typing.Wait()
	r.flush()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.taken.Swap(false) && (!r.piped || r.user.modes() == r.raw) { // or a pager has set its own since
		r.user.set(r.saved)
	}
}

// Hurry drops the output that the user's terminal has not taken within a second.
func (r *Relay) Hurry() { _ = r.user.SetWriteDeadline(time.Now().Add(time.Second)) }

// Typed returns how many bytes wait to be read from the user's terminal, unless they are a pager's.
func (r *Relay) Typed() int {
	if r.piped && r.user.modes().Lflag&unix.ICANON == 0 {
		return 0
	}
	n, _ := unix.IoctlGetInt(r.user.fd, countInput)
	return n
}

// Interrupted reports whether the last key was a Ctrl-C that made a signal.
func (r *Relay) Interrupted() bool { return r.interrupted.Load() }
