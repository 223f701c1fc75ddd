package gateway

import (
	"errors"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// isLocal asks the routing table, since a route can make an address local that
// is on no interface. In doubt it says yes.
func isLocal(ip netip.Addr) bool {
	routes, err := netlink.RouteGet(ip.AsSlice())
	if err != nil {
		return !errors.Is(err, unix.ENETUNREACH) && !errors.Is(err, unix.EHOSTUNREACH)
	}
	return len(routes) == 0 || routes[0].Type == unix.RTN_LOCAL
}

// anonymousFile needs no disk, and leaves nothing behind a kill.
func anonymousFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("sbx", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), "memory"), nil
}
