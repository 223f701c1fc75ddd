package attach

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// OriginalDestination asks the kernel where a redirected connection was going.
// x/sys has no call for that, so two others lend their buffers of the right size.
func OriginalDestination(conn net.Conn) (destination netip.AddrPort, err error) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return destination, errors.ErrUnsupported
	}
	socket, err := tcp.SyscallConn()
	if err != nil {
		return destination, err
	}
	read := originalDestination6
	if tcp.LocalAddr().(*net.TCPAddr).IP.To4() != nil {
		read = originalDestination4
	}
	controlErr := socket.Control(func(fd uintptr) { destination, err = read(int(fd)) })
	return destination, errors.Join(controlErr, os.NewSyscallError("getsockopt", err))
}

func originalDestination4(fd int) (netip.AddrPort, error) {
	buf, err := unix.GetsockoptIPv6Mreq(fd, unix.SOL_IP, unix.SO_ORIGINAL_DST)
	if err != nil {
		return netip.AddrPort{}, err
	}
	sockaddr := buf.Multiaddr // family, port, address
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(sockaddr[4:])), binary.BigEndian.Uint16(sockaddr[2:])), nil
}

func originalDestination6(fd int) (netip.AddrPort, error) {
	buf, err := unix.GetsockoptIPv6MTUInfo(fd, unix.SOL_IPV6, unix.SO_ORIGINAL_DST) // IP6T_SO_ORIGINAL_DST is the same number
	if err != nil {
		return netip.AddrPort{}, err
	}
	port := binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, buf.Addr.Port))
	return netip.AddrPortFrom(netip.AddrFrom16(buf.Addr.Addr), port), nil
}
