package launcher

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"sbx/internal/attach"
)

// Capture brings the connections of programs that ignore the proxy variables to
// the proxy. Every address is routed to loopback, where nftables redirects TCP
// to a listener and drops the rest. It is a convenience, not a protection: all of
// it is inside the sandbox's own namespace, which has no way out to guard.

type family struct {
	table       nftables.TableFamily
	loopback    netip.Prefix
	own         netip.Addr // getaddrinfo ignores a family in which we have only a loopback address
	destination uint32     // the address's offset in a packet
	port        uint16     // of the listener
}

var own4, own6 = netip.MustParseAddr("198.18.0.1"), netip.MustParseAddr("fd73:6278::1")

func (n *network) capture() error {
	port4, err := n.listen(attach.Captured, netip.AddrPortFrom(loopback4, 0))
	if err != nil {
		return err
	}
	// Names get fake IPv4 addresses, so little is lost where IPv6 is off.
	port6, _ := n.listen(attach.Captured, netip.AddrPortFrom(loopback6, 0))
	return n.redirect(port4, port6)
}

// redirect leads connections to those ports. It leaves IPv6 alone if port6 is 0.
func (n *network) redirect(port4, port6 uint16) (err error) {
	// The socket stays open: closing it waits for the kernel for milliseconds.
	if n.rules, err = nftables.New(nftables.AsLasting()); err != nil {
		return fmt.Errorf("nftables: %w", err)
	}
	v4 := family{table: nftables.TableFamilyIPv4, loopback: netip.PrefixFrom(loopback4, 8), own: own4, destination: 16, port: port4}
	v6 := family{table: nftables.TableFamilyIPv6, loopback: netip.PrefixFrom(loopback6, 128), own: own6, destination: 24, port: port6}
	if port6 != 0 && n.install(v4.redirect, v6.redirect, v4.untrackProxy) == nil {
		_ = v6.route()
	} else if err := n.install(v4.redirect); err != nil {
		return fmt.Errorf("nftables: %w", err)
	}
	if err := v4.route(); err != nil {
		return fmt.Errorf("netlink: %w", err)
	}
	return nil
}

// install makes one transaction of all rules. A second would make init's exit
// wait until the kernel had cleared up after the first.
func (n *network) install(parts ...func(*nftables.Conn)) error {
	for _, add := range parts {
		add(n.rules)
	}
	return n.rules.Flush()
}

func (f family) redirect(rules *nftables.Conn) {
	table := rules.AddTable(&nftables.Table{Name: "sbx", Family: f.table})
	chain := rules.AddChain(&nftables.Chain{
		Name: "capture", Table: table,
		Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest,
	})
	acceptTo := func(prefix []byte) []expr.Any {
		return []expr.Any{
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: f.destination, Len: uint32(len(prefix))},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: prefix},
			&expr.Verdict{Kind: expr.VerdictAccept},
		}
	}
	for _, rule := range [][]expr.Any{
		acceptTo(f.loopback.Addr().AsSlice()[:f.loopback.Bits()/8]),
		acceptTo(f.own.AsSlice()),
		{
			&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{unix.IPPROTO_TCP}},
			&expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, f.port)},
			&expr.Redir{RegisterProtoMin: 1},
		},
		// The sender gets EPERM at once, so QUIC falls back without a wait.
		{&expr.Verdict{Kind: expr.VerdictDrop}},
	} {
		rules.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
	}
}

// untrackProxy exempts connections to ProxyAddress from connection tracking, which
// only redirected ones need.
func (f family) untrackProxy(rules *nftables.Conn) {
	table := &nftables.Table{Name: "sbx", Family: f.table}
	chain := rules.AddChain(&nftables.Chain{
		Name: "proxy", Table: table,
		Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityRaw,
	})
	proxy := netip.MustParseAddrPort(ProxyAddress)
	const sourcePort, destinationPort = 0, 2
	for _, offset := range []uint32{sourcePort, destinationPort} {
		rules.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: f.destination, Len: 4},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: proxy.Addr().AsSlice()},
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: 2},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: binary.BigEndian.AppendUint16(nil, proxy.Port())},
			&expr.Notrack{},
		}})
	}
}

func (f family) route() error {
	const lo = 1
	bits := f.own.BitLen()
	address := &netlink.Addr{IPNet: &net.IPNet{IP: f.own.AsSlice(), Mask: net.CIDRMask(bits, bits)}, Flags: unix.IFA_F_NODAD}
	if err := netlink.AddrAdd(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: lo, Name: "lo"}}, address); err != nil {
		return err
	}
	return netlink.RouteAdd(&netlink.Route{
		LinkIndex: lo, Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: netlink.SCOPE_HOST,
		Dst: &net.IPNet{IP: make(net.IP, bits/8), Mask: net.CIDRMask(0, bits)}, Src: f.own.AsSlice(),
	})
}
