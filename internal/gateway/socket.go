package gateway

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"sbx/internal/attach"
	"sbx/internal/hint"
	"sbx/internal/statefile"
)

const anotherSocket = "name another path with --socket"

// socketPath makes path absolute, which also keeps "@name" from meaning an
// abstract socket, on which there are no permissions.
func socketPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err == nil && len(path) > attach.MaxPath {
		err = hint.With(fmt.Errorf("the path has %d bytes, and a socket's can have %d", len(path), attach.MaxPath),
			"give `sbx proxy --socket` and `sbx run --proxy` a shorter one")
	}
	return path, err
}

// A socket is the listener for runs, with its file.
type socket struct {
	*net.UnixListener
	path string
	file fs.FileInfo
}

// openSocket listens at path, in place of a socket that nobody listens on.
func openSocket(path string) (*socket, error) {
	path, err := socketPath(path)
	if err != nil {
		return nil, err
	}
	// Without the lock, a second service could take a socket for stale between
	// its bind and its listen, or remove the one that has replaced a stale one.
	lock, err := lockDir(filepath.Dir(path))
	if err != nil {
		return nil, hint.With(err, anotherSocket)
	}
	defer lock.Unlock()
	if err := removeStale(path); err != nil {
		return nil, err
	}
	listener, err := attach.Listen(path)
	if err != nil {
		return nil, hint.With(err, anotherSocket)
	}
	file, err := os.Lstat(path)
	if err != nil {
		listener.Close()
		return nil, err
	}
	return &socket{listener, path, file}, nil
}

// lockDir does not wait for ever: anybody can lock a directory such as /tmp.
func lockDir(path string) (*statefile.Handle, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	return statefile.LockWithin(5*time.Second, path, statefile.Exclusive)
}

func removeStale(path string) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return hint.With(errors.New("something is there that is not a socket"), "move it away, or "+anotherSocket)
	}
	conn, err := net.Dial("unix", path)
	switch {
	case err == nil:
		conn.Close()
		return hint.With(errors.New("another program is listening there"),
			"if it is `sbx proxy`, use it or stop it; otherwise "+anotherSocket)
	case errors.Is(err, fs.ErrNotExist): // its service has just stopped
		return nil
	case errors.Is(err, syscall.ECONNREFUSED):
		return hint.With(os.Remove(path), anotherSocket)
	}
	return hint.With(fmt.Errorf("the socket there may be in use: %w", err), anotherSocket)
}

// Close removes the file while it is still live, and so not yet a successor's.
func (s *socket) Close() error {
	var err error
	if info, statErr := os.Lstat(s.path); statErr == nil && os.SameFile(info, s.file) {
		err = os.Remove(s.path)
	}
	return errors.Join(err, s.UnixListener.Close())
}
