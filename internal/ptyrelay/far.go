package ptyrelay

import (
	"os"

	"golang.org/x/sys/unix"
)

// Modes are what a Relay has to know of a terminal on another machine.
type Modes struct {
	Keys bool // a program reads single keys
	CRLF bool // a carriage return is added to each line
}

// Follow says that the pseudo-terminal only passes bytes on to another, which has those modes now.
func (r *Relay) Follow(m Modes) { r.far.Store(&m) }

// InForeground reports whether this process may use the keyboard of a terminal.
func InForeground(terminal *os.File) bool { return inForeground(int(terminal.Fd())) }

// InForeground reports whether Take may be called.
func (r *Relay) InForeground() bool { return inForeground(r.user.fd) }

// inForeground always holds for a terminal that is not the controlling one.
func inForeground(fd int) bool {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return err != nil || int32(group) == int32(unix.Getpgrp())
}

// A Master is that side of a pseudo-terminal, for relaying it over a stream.
type Master struct{ device }

// NewMaster closes file.
func NewMaster(file *os.File) (Master, error) {
	d, err := adopt(file)
	modes := d.modes()
	modes.Iflag |= unix.IUTF8
	d.set(modes)
	return Master{d}, err
}

// Modes returns the terminal's present ones.
func (m Master) Modes() Modes {
	const crlf = unix.OPOST | unix.ONLCR
	modes := m.modes()
	return Modes{Keys: modes.Lflag&unix.ICANON == 0, CRLF: modes.Oflag&crlf == crlf}
}

// SignalOf returns the signal that key makes, or 0.
func (m Master) SignalOf(key byte) unix.Signal { return signalOf(m.modes(), key) }

func signalOf(modes unix.Termios, key byte) unix.Signal {
	if modes.Lflag&unix.ISIG == 0 || key == 0 {
		return 0
	}
	return map[byte]unix.Signal{modes.Cc[unix.VSUSP]: unix.SIGTSTP, modes.Cc[unix.VQUIT]: unix.SIGQUIT, modes.Cc[unix.VINTR]: unix.SIGINT}[key]
}

// SetSize also sends SIGWINCH to the terminal's programs.
func (m Master) SetSize(size unix.Winsize) {
	m.control(func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &size) })
}
