package gateway

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// isLocal reports whether ip can be bound. In doubt it says yes.
func isLocal(ip netip.Addr) bool {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, 0)))
	if err == nil {
		conn.Close()
	}
	return !errors.Is(err, unix.EADDRNOTAVAIL)
}

func anonymousFile() (*os.File, error) {
	file, err := os.CreateTemp("", "sbx")
	if err == nil {
		_ = os.Remove(file.Name()) // it serves as well with a name
	}
	return file, err
}
