package allowlists

import (
	"cmp"
	"net/netip"
	"sync"
	"time"
)

// decideAddress is the address guard. It returns d, which allows q's target by
// the rules named or by a waiver, unless q's address may not be dialled.
func (s *Set) decideAddress(q Query, named matches, d Decision) Decision {
	if d = s.guardAddress(q, named, d); d.Verdict == Learned {
		return new(Set).guardAddress(q, named, d) // no address rule helps a learned name
	}
	return d
}

// guardAddress also judges the IPv4 addresses that an IPv6 address carries.
func (s *Set) guardAddress(q Query, named matches, d Decision) Decision {
	if !q.Address.IP.IsValid() {
		return denied(ReasonPrivateAddress, named.allow)
	}
	addr := q.Address.IP.WithZone("").Unmap()
	direct := s.matchAddress(q.Target, addr, q.Time)
	if direct.deny != nil {
		return denied(ReasonDenied, direct.deny)
	}
	needed := scopeOf(addr)
	if q.Address.Own {
		needed = max(needed, private)
	}
	if direct.allow != nil {
		needed = public
	}
	for _, inner := range EmbeddedIPv4(addr) {
		m := s.matchAddress(q.Target, inner, q.Time)
		if m.deny != nil {
			return denied(ReasonDenied, m.deny)
		}
		if m.allow == nil && direct.allow == nil {
			needed = max(needed, scopeOf(inner))
		}
	}
	if needed == linkLocal || needed == private && named.private == nil {
		return denied(ReasonPrivateAddress, named.allow)
	}
	return d
}

// matchAddress matches addr as an address of t. Requests are judged by t alone.
// So a rule that allows some requests to addr does not open it to other targets,
// and one that denies some keeps them out.
func (s *Set) matchAddress(t Target, addr netip.Addr, now time.Time) matches {
	m := s.match(Target{addr: addr, port: t.port}, now)
	if addr != t.addr {
		m.allow, m.deny = m.plainAllow(), cmp.Or(m.deny, m.requestDeny)
	}
	return m
}

// A scope says what it takes to dial an address.
type scope uint8

const (
	public    scope = iota // any allow rule
	private                // Private, or an address rule
	linkLocal              // an address rule; cloud metadata services live here
)

type guardedRange struct {
	netip.Prefix
	scope scope
}

// The documentation ranges and 198.18.0.0/15, which VPN tools hand out for
// public names, are absent on purpose.
var guardedRanges = sync.OnceValue(func() (ranges []guardedRange) {
	add := func(s scope, prefixes ...string) {
		for _, p := range prefixes {
			ranges = append(ranges, guardedRange{netip.MustParsePrefix(p), s})
		}
	}
	add(linkLocal, "169.254.0.0/16", "fe80::/10")
	// Metadata services that are not link-local: Alibaba, Azure, Oracle, AWS, Google.
	add(linkLocal, "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32", "fd00:ec2::/32", "fd20:ce::254/128")
	add(private, "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.0.0.0/24",
		"192.168.0.0/16", "224.0.0.0/4", "240.0.0.0/4")
	add(private, "::/127", "64:ff9b:1::/48", "100::/64", "fc00::/7", "fec0::/10", "ff00::/8")
	return ranges
})

func scopeOf(addr netip.Addr) scope {
	for _, r := range guardedRanges() {
		if r.Contains(addr) {
			return r.scope
		}
	}
	return public
}

// spansGuarded reports whether a range, such as 0.0.0.0/0, opens guarded
// addresses that its author may not have had in mind.
func spansGuarded(p netip.Prefix) bool {
	for _, r := range guardedRanges() {
		if p.Bits() < r.Bits() && p.Contains(r.Addr()) {
			return true
		}
	}
	return false
}

// EmbeddedIPv4 returns the IPv4 addresses that a packet to the IPv6 address
// addr may end up at, by translation or tunnelling.
func EmbeddedIPv4(addr netip.Addr) []netip.Addr {
	if !addr.Is6() || addr.IsLoopback() || addr.IsUnspecified() {
		return nil
	}
	b := addr.As16()
	at := func(i int) netip.Addr { return netip.AddrFrom4([4]byte(b[i:])) }
	switch {
	case addr.Is4In6(),
		[12]byte(b[:]) == [12]byte{},                        // compatible, ::/96
		[12]byte(b[:]) == [12]byte{8: 0xff, 9: 0xff},        // translated, ::ffff:0:0:0/96
		[12]byte(b[:]) == [12]byte{0, 0x64, 0xff, 0x9b},     // NAT64, 64:ff9b::/96
		[6]byte(b[:]) == [6]byte{0, 0x64, 0xff, 0x9b, 0, 1}: // NAT64 for local use
		return []netip.Addr{at(12)}
	case [2]byte(b[:]) == [2]byte{0x20, 0x02}: // 6to4
		return []netip.Addr{at(2)}
	case [4]byte(b[:]) == [4]byte{0x20, 0x01}: // Teredo: the server, and the client inverted
		return []netip.Addr{at(4), netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]})}
	}
	return nil
}
