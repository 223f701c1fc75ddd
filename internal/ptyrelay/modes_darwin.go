package ptyrelay

import "golang.org/x/sys/unix"

const getModes, setModes, countInput = unix.TIOCGETA, unix.TIOCSETA, 0x4004667f // FIONREAD
