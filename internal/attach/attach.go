// Package attach passes open files and sockets between sbx's processes, over
// Unix stream sockets. Every descriptor made here is close-on-exec.
//
// [Send] and [Receive] carry one message with its descriptors.
//
// On top of them, a sandbox hands its listening sockets to a proxy. The sandbox's
// side calls [Offer]. The proxy's side calls [ReceiveOffer] and then [Answer]. The
// connection then stays open for as long as the sandbox wants to be served.
package attach

import (
	"cmp"
	"errors"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Pair returns the two ends of a new connection.
func Pair() (sandbox, proxy *net.UnixConn, err error) {
	// macOS has no SOCK_CLOEXEC. The lock keeps forks out of the gap.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}

	sandbox, sandboxErr := Adopt(os.NewFile(uintptr(fds[0]), "attach"))
	proxy, proxyErr := Adopt(os.NewFile(uintptr(fds[1]), "attach"))
	if err := errors.Join(sandboxErr, proxyErr); err != nil {
		for _, conn := range []*net.UnixConn{sandbox, proxy} {
			if conn != nil {
				conn.Close()
			}
		}
		return nil, nil, err
	}
	return sandbox, proxy, nil
}

// Adopt turns a Unix socket into a connection, and closes file.
func Adopt(file *os.File) (*net.UnixConn, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	local, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("it is not a Unix socket"), conn.Close())
	}
	return local, nil
}

// Duplicate is like conn.File, whose result would make the socket blocking for
// both holders.
func Duplicate(conn syscall.Conn) (*os.File, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	var dupErr error
	err = raw.Control(func(original uintptr) { fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	if err = cmp.Or(err, dupErr); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}
