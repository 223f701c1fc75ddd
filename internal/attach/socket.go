package attach

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"sbx/internal/hint"
)

// MaxPath is the length of the longest path that a socket's address can hold.
const MaxPath = len(syscall.RawSockaddrUnix{}.Path) - 1

// Listen makes a socket at path that only the user can connect to. Closing it
// leaves the file.
func Listen(path string) (*net.UnixListener, error) {
	listener, err := withShortPath(path, listenPrivately)
	if err == nil {
		listener.SetUnlinkOnClose(false)
	}
	return listener, err
}

// Connect connects to the socket at path.
func Connect(path string) (*net.UnixConn, error) {
	return withShortPath(path, func(path string) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: path})
	})
}

// withShortPath names a path past MaxPath by a short name for its directory.
func withShortPath[T any](path string, use func(string) (*T, error)) (*T, error) {
	if len(path) <= MaxPath {
		return use(path)
	}
	dir, release, err := shortName(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer release()
	return use(dir + "/" + filepath.Base(path))
}

// CheckPeer refuses a process that is another user's, or is in a sandbox.
func CheckPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = checkPeerSocket(int(fd)) })
	return errors.Join(controlErr, err)
}

func checkUser(uid uint32) error {
	if own := os.Geteuid(); int(uid) != own {
		return hint.With(fmt.Errorf("one side belongs to user %d, and the other to user %d", uid, own), "start both as the same user")
	}
	return nil
}
