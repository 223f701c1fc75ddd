package ptyrelay

import (
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A device is a terminal, or the master side of one, whose reads take a deadline.
// Its calls fail only once it has hung up, and there is then nothing to do.
type device struct {
	*os.File
	fd int // for as long as it is open
}

func newDevice(fd int) device { return device{os.NewFile(uintptr(fd), "terminal"), fd} }

// reopen opens a terminal again, so that its other users need not share our flags.
func reopen(terminal *os.File) (device, error) {
	path, err := pathOf(terminal)
	if err != nil {
		return device{}, err
	}
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return device{}, err
	}
	return newDevice(fd), nil
}

// adopt closes master.
func adopt(master *os.File) (device, error) {
	defer master.Close()
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	return newDevice(fd), err
}

func (d device) modes() (m unix.Termios) {
	d.control(func(fd int) { m = modesOf(fd) })
	return m
}

func (d device) set(m unix.Termios) {
	d.control(func(fd int) { _ = unix.IoctlSetTermios(fd, setModes, &m) })
}

// control does nothing once the device is closed.
func (d device) control(f func(fd int)) {
	if raw, err := d.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { f(int(fd)) })
	}
}

func modesOf(fd int) (m unix.Termios) {
	if got, err := unix.IoctlGetTermios(fd, getModes); err == nil {
		m = *got
	}
	return m
}

// IsTerminal reports whether f, which may be nil, is one.
func IsTerminal(f *os.File) bool { return f != nil && term.IsTerminal(int(f.Fd())) }

// TakesKeys reports whether f is a terminal on which a program reads single keys,
// as a full-screen one does.
func TakesKeys(f *os.File) bool { return IsTerminal(f) && modesOf(int(f.Fd())).Lflag&unix.ICANON == 0 }

func isControlling(f *os.File) bool {
	if !IsTerminal(f) {
		return false
	}
	_, err := unix.IoctlGetInt(int(f.Fd()), unix.TIOCGPGRP)
	return err == nil
}

func sameTerminal(a, b *os.File) bool {
	aInfo, aErr := a.Stat()
	bInfo, bErr := b.Stat()
	return aErr == nil && bErr == nil && os.SameFile(aInfo, bInfo) || isControlling(a) && isControlling(b)
}

// find returns the terminal among outputs that a command would also take for
// /dev/tty, or nil.
func find(outputs ...*os.File) *os.File {
	if i := slices.IndexFunc(outputs, isControlling); i >= 0 {
		return outputs[i]
	}
	i := slices.IndexFunc(outputs, IsTerminal)
	if i < 0 {
		return nil
	}
	if other, err := os.Open("/dev/tty"); err == nil {
		other.Close()
		return nil
	}
	return outputs[i]
}

// CopyWaiting copies what a pipe or a terminal holds once its command has ended. A process
// that the command has left behind may keep it open.
func CopyWaiting(to io.Writer, from *os.File) {
	const largestPipe = 1 << 20
	_ = from.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	waiting, _ := io.ReadAll(io.LimitReader(from, largestPipe))
	for part := range slices.Chunk(waiting, 32<<10) {
		_, _ = to.Write(part)
	}
}
