package allowlists

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	maxInput = 1024 // bytes of a target or rule as written; Unicode is longer than its punycode
	maxName  = 253
	maxLabel = 63

	portHTTP  = 80
	portHTTPS = 443
)

var errTooLong = fmt.Errorf("the host is longer than the limit of %d bytes", maxInput)

// A Target is a host and a port in their one spelling, so that what is matched
// is what is logged and dialled. Targets are comparable. One with port 0 is
// the look-up of a name.
type Target struct {
	host string
	addr netip.Addr // valid if host is an address
	port uint16
}

// ParseTarget reads "host:port", or "host" if defaultPort is not 0. It refuses
// whatever a resolver might read differently from the matcher.
func ParseTarget(hostport string, defaultPort uint16) (Target, error) {
	if len(hostport) > maxInput {
		return Target{}, errTooLong
	}
	t, err := parseTarget(hostport, defaultPort)
	if err != nil {
		return Target{}, fmt.Errorf("%q %w", hostport, err)
	}
	return t, nil
}

// ParseName reads a name that is being looked up, and refuses an address.
func ParseName(name string) (Target, error) {
	if len(name) > maxInput {
		return Target{}, errTooLong
	}
	host, err := parseName(name)
	if err != nil {
		return Target{}, fmt.Errorf("%q %w", name, err)
	}
	return Target{host: host}, nil
}

// The errors of the unexported parsers continue a sentence that starts with
// the quoted input.
func parseTarget(s string, defaultPort uint16) (Target, error) {
	host, port, err := splitPort(s)
	if err != nil {
		return Target{}, err
	}
	t := Target{port: defaultPort}
	if t.host, t.addr, err = parseHost(host); err != nil {
		return Target{}, err
	}
	if port != "" {
		t.port, err = parsePort(port)
	} else if t.port == 0 {
		err = errors.New("has no port")
	}
	return t, err
}

// Host returns the name in lower-case ASCII, or the address without brackets.
func (t Target) Host() string { return t.host }

// Port returns the port, which is 0 for a look-up.
func (t Target) Port() uint16 { return t.port }

// Addr returns the host if it is an address.
func (t Target) Addr() (netip.Addr, bool) { return t.addr, t.addr.IsValid() }

// WithPort returns the same host on another port.
func (t Target) WithPort(port uint16) Target {
	t.port = port
	return t
}

// Local reports whether t means the machine that says it: localhost, a name
// below that, or a loopback or unspecified address.
func (t Target) Local() bool {
	return isLocalhost(t.host) || t.addr.IsLoopback() || t.addr.IsUnspecified()
}

func isLocalhost(name string) bool {
	return name == "localhost" || strings.HasSuffix(name, ".localhost")
}

// String returns "host:port" in the form that a dialer takes, or the bare name
// of a look-up.
func (t Target) String() string {
	if t.port == 0 {
		return t.host
	}
	return net.JoinHostPort(t.host, strconv.Itoa(int(t.port)))
}

// Pattern returns the narrowest usual rule for t: the bare host for ports 80
// and 443 and for a look-up, and otherwise the host with its port.
func (t Target) Pattern() Pattern {
	p := Pattern{name: t.host}
	if t.addr.IsValid() {
		p = Pattern{prefix: netip.PrefixFrom(t.addr, t.addr.BitLen())}
	}
	if !isWebPort(t.port) {
		p.ports = ports(t.port)
	}
	return p
}

func isWebPort(port uint16) bool { return port == portHTTP || port == portHTTPS }

// splitPort returns the host without brackets, and "" if there is no port.
func splitPort(s string) (host, port string, err error) {
	found := false
	switch {
	case strings.HasPrefix(s, "["):
		inside, rest, closed := strings.Cut(s[1:], "]")
		port, found = strings.CutPrefix(rest, ":")
		if !closed || !strings.Contains(inside, ":") || rest != "" && !found {
			return "", "", errors.New("has brackets, which belong around an IPv6 address only")
		}
		host = inside
	case strings.Count(s, ":") > 1:
		host = s
	default:
		host, port, found = strings.Cut(s, ":")
	}
	if found && port == "" {
		return "", "", errors.New("has no port after its colon")
	}
	return host, port, nil
}

func parsePort(s string) (uint16, error) {
	n, err := strconv.ParseUint(s, 10, 16)
	if err != nil || s[0] == '0' {
		return 0, errors.New("has a port that is not a plain number from 1 to 65535")
	}
	return uint16(n), nil
}

// parseHost returns the canonical host, and its address if it is one.
func parseHost(s string) (string, netip.Addr, error) {
	if !strings.Contains(s, ":") && !endsInNumber(s) {
		name, err := parseName(s)
		return name, netip.Addr{}, err
	}
	addr, err := netip.ParseAddr(s)
	if err != nil || addr.Zone() != "" {
		return "", netip.Addr{}, errUnusualAddress
	}
	addr = addr.Unmap()
	return addr.String(), addr, nil
}

var errUnusualAddress = errors.New("is neither a name nor an address in its usual form")

func parseName(s string) (string, error) {
	name, err := toASCII(s)
	if err != nil {
		return "", err
	}
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	if i := strings.IndexFunc(name, notInName); i >= 0 {
		return "", fmt.Errorf("has %q, which no host name has", name[i])
	}
	switch {
	case name == "":
		return "", errors.New("has no host")
	case len(name) > maxName:
		return "", fmt.Errorf("is longer than the %d characters of a host name", maxName)
	case name[0] == '-': // it would be a flag in a suggested command
		return "", errors.New("starts with a hyphen")
	case endsInNumber(name):
		return "", errUnusualAddress
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" {
			return "", errors.New("has a dot too many")
		} else if len(label) > maxLabel {
			return "", fmt.Errorf("has more than %d characters between dots", maxLabel)
		}
	}
	return name, nil
}

// toASCII converts Unicode labels to punycode. The others skip the idna
// package, which rejects names in real use such as a_b.test and r3---sn-x.test.
func toASCII(name string) (string, error) {
	if isASCII(name) {
		return name, nil
	}
	labels := strings.Split(strings.Map(plainDot, name), ".")
	for i, label := range labels {
		if isASCII(label) {
			continue
		}
		ascii, err := idna.Lookup.ToASCII(label)
		if err != nil || !isASCII(ascii) || strings.ContainsRune(label, utf8.RuneError) {
			return "", errors.New("has a character that no host name has")
		}
		labels[i] = ascii
	}
	return strings.Join(labels, "."), nil
}

func plainDot(r rune) rune {
	if r == '。' || r == '．' || r == '｡' {
		return '.'
	}
	return r
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

func notInName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
}

// endsInNumber reports whether the last label is decimal or hexadecimal. C
// resolvers take such names, 0x7f.1 or 2130706433, for addresses.
func endsInNumber(name string) bool {
	last := name[strings.LastIndexByte(name, '.')+1:]
	if digits, ok := strings.CutPrefix(last, "0x"); ok {
		return strings.TrimLeft(digits, "0123456789abcdef") == ""
	}
	return last != "" && strings.TrimLeft(last, "0123456789") == ""
}
