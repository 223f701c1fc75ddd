//go:build !linux

package proxy

import (
	"syscall"

	"golang.org/x/sys/unix"
)

const pollHangUp = unix.POLLHUP

// spliceable returns 0, since only Linux can splice.
func spliceable(syscall.RawConn) int { return 0 }
