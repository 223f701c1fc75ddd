//go:build !linux

package proxy

import (
	"errors"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

const pollHangUp = unix.POLLHUP

// spliceable returns 0, since only Linux can splice.
func spliceable(syscall.RawConn) int { return 0 }

// originalDestination fails, since only Linux has sandboxes.
func originalDestination(net.Conn) (netip.AddrPort, error) {
	return netip.AddrPort{}, errors.ErrUnsupported
}
