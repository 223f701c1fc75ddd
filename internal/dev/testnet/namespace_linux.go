package testnet

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// readyVariable tells the restarted process that set-up is done.
const readyVariable = "SBX_TESTNET_READY"

// The sink is a pair of linked interfaces, neither of which answers.
const sink, sinkPeer = "sink0", "sink1"

func namespaces() (*syscall.SysProcAttr, error) {
	attr := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS,
		Pdeathsig:  unix.SIGKILL,
	}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN}
	}
	return attr, nil
}

// enter sets up the new namespaces and restarts the process. It returns nil
// only in the restarted one.
func enter(dir string) error {
	if os.Getenv(readyVariable) != "" {
		return onlyUp("lo", sink, sinkPeer)
	}
	// A stray variable must not make this rearrange a real network.
	if err := onlyUp(); err != nil {
		return err
	}
	if err := addRoutes(); err != nil {
		return fmt.Errorf("set up routes: %w", err)
	}
	// The servers start after the capabilities are gone.
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0); err != nil {
		return err
	}
	if err := replaceResolver(dir); err != nil {
		return fmt.Errorf("replace the resolver: %w", err)
	}
	return restartUnprivileged()
}

// onlyUp fails if an interface other than the named ones is up.
func onlyUp(names ...string) error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && !slices.Contains(names, i.Name) {
			return fmt.Errorf("%s is set, but interface %s is up", dirVariable, i.Name)
		}
	}
	return nil
}

// addRoutes makes the origins' ranges local by route and not by address: the
// proxy refuses the addresses of its host's interfaces.
func addRoutes() error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if err := netlink.LinkSetUp(lo); err != nil {
		return err
	}
	if err := netlink.AddrAdd(lo, &netlink.Addr{IPNet: ipNet(netip.PrefixFrom(AddrOwn, 32))}); err != nil {
		return err
	}
	for _, prefix := range []netip.Prefix{publicRange, privateRange} {
		err := netlink.RouteAdd(&netlink.Route{
			LinkIndex: lo.Attrs().Index,
			Dst:       ipNet(prefix),
			Table:     unix.RT_TABLE_LOCAL,
			Type:      unix.RTN_LOCAL,
			Scope:     netlink.SCOPE_HOST,
		})
		if err != nil {
			return err
		}
	}
	// Without IPv6 or veth in the kernel the dead address is still dead: it
	// fails at once instead of staying silent.
	_ = addSink()
	return nil
}

// addSink routes addrDead to where packets vanish, as they do on a network
// whose IPv6 is broken.
func addSink() error {
	// Link-local addresses would appear a second or two from now, and Chromium
	// drops its requests when the network changes.
	if err := os.WriteFile("/proc/sys/net/ipv6/conf/default/addr_gen_mode", []byte("1"), 0); err != nil {
		return err
	}
	attrs := netlink.NewLinkAttrs()
	attrs.Name = sink
	link := &netlink.Veth{LinkAttrs: attrs, PeerName: sinkPeer}
	if err := netlink.LinkAdd(link); err != nil {
		return err
	}
	peer, err := netlink.LinkByName(sinkPeer)
	if err != nil {
		return err
	}
	return errors.Join(
		netlink.LinkSetARPOff(link), // or neighbour discovery would give up, and say so
		netlink.LinkSetUp(peer),
		netlink.LinkSetUp(link),
		netlink.AddrAdd(link, &netlink.Addr{IPNet: ipNet(netip.PrefixFrom(addrDead.Prev(), 64)), Flags: unix.IFA_F_NODAD}),
		awaitCarrier(sink), awaitCarrier(sinkPeer),
	)
}

// awaitCarrier waits for another change that the kernel may put off for a second.
func awaitCarrier(name string) error {
	for start := time.Now(); time.Since(start) < 5*time.Second; time.Sleep(5 * time.Millisecond) {
		if link, err := netlink.LinkByName(name); err != nil || link.Attrs().OperState == netlink.OperUp {
			return err
		}
	}
	return fmt.Errorf("%s has no carrier", name)
}

func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}

// replaceResolver sends every look-up to our name server. The services that the
// C library would ask over a Unix socket are on the real network.
func replaceResolver(dir string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	nsswitch, err := os.ReadFile("/etc/nsswitch.conf")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	files := map[string]string{
		"resolv.conf": fmt.Sprintf("nameserver %s\nsearch .\n", addrDNS),
		"hosts":       "127.0.0.1 localhost\n::1 localhost\n",
	}
	if err == nil {
		files["nsswitch.conf"] = regexp.MustCompile(`(?m)^hosts:.*`).ReplaceAllString(string(nsswitch), "hosts: files dns")
	}
	for name, text := range files {
		ours := filepath.Join(dir, name)
		if err := os.WriteFile(ours, []byte(text), 0o644); err != nil {
			return err
		}
		if err := unix.Mount(ours, "/etc/"+name, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("cover /etc/%s: %w", name, err)
		}
	}
	if err := unix.Mount("tmpfs", "/var/run/nscd", "tmpfs", 0, ""); err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("cover nscd's socket: %w", err)
	}
	return nil
}

// restartUnprivileged executes this program again. Capabilities belong to
// threads, and exec is the one way to take them from all of a Go program's.
// Root gets its own back, as at any exec.
func restartUnprivileged() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return fmt.Errorf("capget: %w", err)
	}
	// The ambient set is never larger than the inheritable one.
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	if err := unix.Capset(&header, &sets[0]); err != nil {
		return fmt.Errorf("capset: %w", err)
	}
	return syscall.Exec(self, os.Args, append(os.Environ(), readyVariable+"=1"))
}
