package ptyrelay

import "golang.org/x/sys/unix"

const getModes, setModes, countInput = unix.TCGETS, unix.TCSETS, unix.TIOCINQ
