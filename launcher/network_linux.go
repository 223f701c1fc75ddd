package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"sbx/internal/attach"
)

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	loopback6 = netip.IPv6Loopback()
)

// A network is the sandbox's loopback interface and the listeners on it. They
// stay in the sandbox's namespace while the proxy outside accepts on them, so
// nothing inside holds a way out.
type network struct {
	sockets   []attach.Socket
	rules     *nftables.Conn
	noCapture error
}

func (n *network) open(c initConfig) error {
	if !c.SharesNetwork {
		if err := cmp.Or(raiseLoopback(), CheckNoWayOut()); err != nil {
			return err
		}
	}
	for _, port := range c.HostPorts {
		if _, err := n.listen(attach.HostPort, netip.AddrPortFrom(loopback4, port)); err != nil {
			return err
		}
		_, _ = n.listen(attach.HostPort, netip.AddrPortFrom(loopback6, port)) // IPv6 may be off
	}
	if !c.Network {
		return nil
	}
	if _, err := n.listen(attach.Proxy, netip.MustParseAddrPort(ProxyAddress)); err != nil {
		return err
	}
	// Without capture, connections that ignore the proxy have no route at all.
	if !c.SharesNetwork {
		n.noCapture = n.capture()
	} else if n.noCapture = n.joinCapture(); n.noCapture != nil {
		return n.serveDials() // and port 53 may take a privilege
	}
	return errors.Join(n.openNameServer(), n.serveDials())
}

func (n *network) openNameServer() error {
	address := netip.AddrPortFrom(loopback4, 53)
	if _, err := n.listen(attach.DNSStream, address); err != nil {
		return err
	}
	packets, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
	if err != nil {
		return err
	}
	return n.add(attach.DNSPacket, packets)
}

// proxyDialTimeout is reached only if a server's backlog is full.
const proxyDialTimeout = 2 * time.Second

// serveDials lets the proxy reach servers inside, for clients that send it their
// requests for the sandbox itself.
func (n *network) serveDials() error {
	ours, theirs, err := attach.Pair()
	if err != nil {
		return err
	}
	go attach.ServeDials(ours, attach.DialWithin(proxyDialTimeout))
	return n.add(attach.Dial, theirs)
}

// listen adds a listener to the offer, and returns its port.
func (n *network) listen(kind attach.Kind, address netip.AddrPort) (uint16, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // or each accept pays for falling back to TCP
	listener, err := config.Listen(context.Background(), "tcp", address.String())
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).AddrPort().Port(), n.add(kind, listener.(*net.TCPListener))
}

func (n *network) add(kind attach.Kind, socket interface {
	syscall.Conn
	io.Closer
}) error {
	defer socket.Close()
	file, err := attach.Duplicate(socket)
	if err == nil {
		n.sockets = append(n.sockets, attach.Socket{Kind: kind, File: file})
	}
	return err
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return os.NewSyscallError("ioctl", unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request))
}

// handOver gives the listeners to the proxy, and keeps neither them nor its socket.
func (n *network) handOver(proxy *os.File) error {
	if len(n.sockets) == 0 {
		return nil
	}
	conn, err := attach.Adopt(proxy)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = attach.Offer(conn, n.sockets)
	for _, socket := range n.sockets {
		err = errors.Join(err, socket.File.Close())
	}
	return err
}

// checkPorts refuses ports that are the sandbox's own, or that would form a loop.
func (spec Spec) checkPorts() error {
	taken := map[uint16]string{}
	if spec.Network {
		taken[53], taken[netip.MustParseAddrPort(ProxyAddress).Port()] = "the name server", "the proxy"
	}
	for _, port := range spec.HostPorts {
		if owner := taken[port]; owner != "" {
			return fmt.Errorf("port %d cannot lead to the host: inside, it is %s", port, owner)
		}
		taken[port] = "a host port"
	}
	for _, p := range spec.Publish {
		if owner := taken[p.Port]; owner != "" {
			return fmt.Errorf("port %d cannot be published: inside, it is %s", p.Port, owner)
		}
	}
	if spec.Proxy == nil && len(taken) > 0 {
		return errors.New("a network or a host port needs a proxy")
	}
	return nil
}
