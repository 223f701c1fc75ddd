package attach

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

// OriginalDestination fails, since only Linux has sandboxes.
func OriginalDestination(net.Conn) (netip.AddrPort, error) {
	return netip.AddrPort{}, errors.ErrUnsupported
}
