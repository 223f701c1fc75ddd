// Package hostaddr lists this machine's own addresses. The address guard refuses
// them like private ones, even if they are public.
package hostaddr

import (
	"net"
	"net/netip"
)

// List returns the addresses that the network interfaces have at present, with
// those of IPv4 in their four-byte form.
func List() ([]netip.Addr, error) {
	addrs, err := net.InterfaceAddrs()
	var ips []netip.Addr
	for _, addr := range addrs {
		if network, ok := addr.(*net.IPNet); ok {
			if ip, ok := netip.AddrFromSlice(network.IP); ok {
				ips = append(ips, ip.Unmap())
			}
		}
	}
	return ips, err
}
