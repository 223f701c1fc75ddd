package ptyrelay

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const getModes, setModes, countInput = unix.TCGETS, unix.TCSETS, unix.TIOCINQ

func pathOf(terminal *os.File) (string, error) {
	if isControlling(terminal) {
		return "/dev/tty", nil // which works after su too
	}
	return fmt.Sprint("/dev/fd/", terminal.Fd()), nil
}
