package attach

import (
	"crypto/rand"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// listenPrivately narrows the umask for a moment, since a socket has no mode
// here before it is bound.
func listenPrivately(path string) (*net.UnixListener, error) {
	defer unix.Umask(unix.Umask(0o177))
	return net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
}

// shortName makes a link, since no path leads through a descriptor here. $TMPDIR is too long to hold it.
func shortName(dir string) (name string, release func(), err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return "", nil, err
	}
	name = "/tmp/sbx-" + rand.Text()
	return name, func() { _ = os.Remove(name) }, os.Symlink(dir, name)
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
