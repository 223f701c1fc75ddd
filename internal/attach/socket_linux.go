package attach

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/hint"
)

// listenPrivately sets the mode before bind, which hands it on to the file.
func listenPrivately(path string) (*net.UnixListener, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) { err = unix.Fchmod(int(fd), 0o600) })
		return errors.Join(controlErr, err)
	}}
	listener, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	return listener.(*net.UnixListener), nil
}

func shortName(dir string) (name string, release func(), err error) {
	f, err := os.Open(dir)
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprint("/proc/self/fd/", f.Fd()), func() { _ = f.Close() }, nil
}

// checkPeerSocket also compares user namespaces: a sandbox has its user's ID.
func checkPeerSocket(fd int) error {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return os.NewSyscallError("getsockopt SO_PEERCRED", err)
	}
	if err := checkUser(peer.Uid); err != nil {
		return err
	}
	ours, err := os.Stat("/proc/self/ns/user")
	if err != nil {
		return err
	}
	theirs, err := os.Stat(fmt.Sprintf("/proc/%d/ns/user", peer.Pid))
	if err != nil || !os.SameFile(ours, theirs) || peerHasEnded(fd) {
		return hint.With(errors.New("the two sides are not in the same user namespace"),
			"start both outside any sandbox or container, and give a systemd unit no PrivateUsers=, PrivateTmp= or Protect settings")
	}
	return nil
}

// peerHasEnded reports whether the peer's process ID may be another process's
// by now. Linux before 6.5 cannot tell.
func peerHasEnded(fd int) bool {
	pidfd, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PEERPIDFD)
	if err != nil {
		return !errors.Is(err, unix.ENOPROTOOPT)
	}
	defer unix.Close(pidfd)
	return errors.Is(unix.PidfdSendSignal(pidfd, 0, nil, 0), unix.ESRCH)
}
