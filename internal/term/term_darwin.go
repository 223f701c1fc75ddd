package term

import "golang.org/x/sys/unix"

const ioctlGetModes, ioctlSetModesAndFlush = unix.TIOCGETA, unix.TIOCSETAF
