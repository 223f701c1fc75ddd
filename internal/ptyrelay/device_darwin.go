package ptyrelay

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const getModes, setModes, countInput = unix.TIOCGETA, unix.TIOCSETA, 0x4004667f // FIONREAD

// pathOf returns the terminal's own device. kqueue cannot wait on /dev/tty, so the first
// read would fail, and a file opened through /dev/fd shares its flags with the old one.
func pathOf(terminal *os.File) (string, error) {
	var st unix.Stat_t
	if err := unix.Fstat(int(terminal.Fd()), &st); err != nil {
		return "", os.NewSyscallError("fstat", err)
	}
	number := st.Rdev
	if isControlling(terminal) { // which may have been opened as /dev/tty
		self, err := unix.SysctlKinfoProc("kern.proc.pid", os.Getpid())
		if err != nil {
			return "", os.NewSyscallError("sysctl", err)
		}
		number = self.Eproc.Tdev
	}
	paths, _ := filepath.Glob("/dev/tty?*") // the pattern is valid
	for _, path := range append(paths, "/dev/console") {
		if unix.Stat(path, &st) == nil && st.Rdev == number {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is a terminal with no name in /dev", terminal.Name())
}
