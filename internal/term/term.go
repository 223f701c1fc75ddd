// Package term is what the command line needs of a terminal: a display of work
// under way ([Progress]), single keys ([Keyboard]) and signals ([CancelOnSignal],
// [OnSignal]).
package term

import (
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// IsTerminal reports whether stream is a file that is a terminal.
func IsTerminal(stream io.Writer) bool {
	f, ok := stream.(*os.File)
	if !ok {
		return false
	}
	_, err := getModes(f)
	return err == nil
}

// inForeground reports whether this process is the terminal's foreground job.
func inForeground(tty *os.File) bool {
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

// screenSize assumes 80 by 24 if the terminal does not say.
func screenSize(tty *os.File) (width, height int) {
	size, err := unix.IoctlGetWinsize(int(tty.Fd()), unix.TIOCGWINSZ)
	if err != nil || size.Col == 0 || size.Row == 0 {
		return 80, 24
	}
	return int(size.Col), int(size.Row)
}

func getModes(tty *os.File) (*unix.Termios, error) {
	return unix.IoctlGetTermios(int(tty.Fd()), ioctlGetModes)
}

// setModes also drops what was typed and not yet read.
func setModes(tty *os.File, modes *unix.Termios) error {
	return unix.IoctlSetTermios(int(tty.Fd()), ioctlSetModesAndFlush, modes)
}

// setEcho reports whether it changed anything.
func setEcho(tty *os.File, on bool) bool {
	modes, err := getModes(tty)
	if err != nil || (modes.Lflag&unix.ECHO != 0) == on {
		return false
	}
	modes.Lflag ^= unix.ECHO
	return setModes(tty, modes) == nil
}
