package term

import "golang.org/x/sys/unix"

const ioctlGetModes, ioctlSetModesAndFlush = unix.TCGETS, unix.TCSETSF
