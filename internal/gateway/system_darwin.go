package gateway

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// listenPrivately narrows the umask for a moment, since a socket has no mode
// here before it is bound.
func listenPrivately(path string) (*net.UnixListener, error) {
	defer unix.Umask(unix.Umask(0o177))
	return net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
}

func checkPeerSocket(fd int) error {
	peer, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return os.NewSyscallError("getsockopt LOCAL_PEERCRED", err)
	}
	return checkUser(peer.Uid)
}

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
