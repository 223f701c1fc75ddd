package gateway

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"

	"sbx/internal/config/parentproxy"
	"sbx/internal/hint"
)

// endpoints are the addresses at which the service listens.
type endpoints []netip.AddrPort

// contain reports whether a connection to addr might arrive at the service.
func (e endpoints) contain(addr netip.AddrPort) bool {
	ip := canonical(addr.Addr())
	return slices.ContainsFunc(e, func(own netip.AddrPort) bool {
		switch {
		case own.Port() != addr.Port():
			return false
		case ip.IsUnspecified(): // a dial to it goes to this host
			return true
		case own.Addr().IsUnspecified():
			return ip.IsLoopback() || isLocal(ip)
		}
		return ip == canonical(own.Addr())
	})
}

// canonical gives an address its one spelling.
func canonical(ip netip.Addr) netip.Addr { return ip.Unmap().WithZone("") }

// checkNoLoop fails if a parent is the service itself. The proxy would refuse each
// such dial anyway; this says so once, and at the start.
func checkNoLoop(ctx context.Context, p parentproxy.Parents, own endpoints) error {
	if p.Secure == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for _, parent := range []*url.URL{p.Secure, p.Plain} {
		i := slices.IndexFunc(own, func(addr netip.AddrPort) bool { return strconv.Itoa(int(addr.Port())) == parent.Port() })
		if i < 0 {
			continue
		}
		ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", parent.Hostname()) // it may resolve later
		if slices.ContainsFunc(ips, func(ip netip.Addr) bool { return own.contain(netip.AddrPortFrom(ip, own[i].Port())) }) {
			return hint.With(fmt.Errorf("the parent proxy %s is this proxy itself", parent.Host),
				"name the real one with url below [parent] in config.toml; "+parentproxy.IgnoreHint)
		}
	}
	return nil
}
