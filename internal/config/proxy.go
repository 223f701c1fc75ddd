package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// DefaultDrain is how long open connections get when `sbx proxy` is stopped.
const DefaultDrain = 30 * time.Second

// Proxy is the table [proxy]: the settings of `sbx proxy`.
type Proxy struct {
	Listen      []netip.AddrPort
	Clients     []netip.Prefix // the ranges that may connect to Listen; all, if empty
	Credentials                // what those clients must present, if set
	Drain       time.Duration
}

// ProxySocket is where `sbx proxy` listens unless it is told otherwise.
func (p Paths) ProxySocket() string { return filepath.Join(p.State, "proxy.sock") }

func (p *Proxy) settings(dir string) []setting {
	return append([]setting{
		{"listen", Many, appendUnique(&p.Listen, parseListen)},
		{"client", Many, appendUnique(&p.Clients, parseClients)},
		{"drain", One, assign(&p.Drain, units.ParseDuration)},
	}, p.Credentials.settings(dir)...)
}

// Set applies one value of the flag that has the name of a key.
func (p *Proxy) Set(flag, value string) error {
	s, err := findSetting(p.settings(""), flag, "[proxy]")
	if err != nil {
		return err
	}
	return s.apply(value)
}

// Override replaces each setting that flags has, so that a flag can narrow a list.
func (p *Proxy) Override(flags Proxy) {
	if flags.Listen != nil {
		p.Listen = flags.Listen
	}
	if flags.Clients != nil {
		p.Clients = flags.Clients
	}
	p.User, p.Password, p.Drain = cmp.Or(flags.User, p.User), cmp.Or(flags.Password, p.Password), cmp.Or(flags.Drain, p.Drain)
}

// parseListen accepts no name but localhost: who can reach the listener must not
// depend on a look-up.
func parseListen(text string) (netip.AddrPort, error) {
	full := text
	switch host, port, found := strings.Cut(text, ":"); {
	case !found:
		full = "127.0.0.1:" + text
	case host == "localhost":
		full = "127.0.0.1:" + port
	case host == "":
		full = "[::]:" + port
	}
	addr, err := netip.ParseAddrPort(full)
	if err != nil {
		return addr, hint.With(fmt.Errorf("%q is not an address and a port", text), "write 127.0.0.1:3128, [::1]:3128, or :3128 for every address")
	}
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port()), nil
}

func parseClients(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil && addr.Zone() == "" {
		prefix, err = netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	if err != nil {
		return prefix, hint.With(fmt.Errorf("%q is not an address or a range", text), "write 172.17.0.2 or 172.17.0.0/16")
	}
	if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	if prefix.Bits() == 0 {
		return prefix, hint.With(fmt.Errorf("%q is every address", text), "name the clients' own range, or use credentials and no range")
	}
	return prefix, nil
}
