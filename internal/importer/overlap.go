package importer

import (
	"iter"
	"net/netip"
	"strings"

	"sbx/allowlists"
)

// parts are the two halves of a pattern.
type parts struct {
	host   string       // a name, a wildcard, an address or a range
	port   string       // a number, "*" or ""
	prefix netip.Prefix // valid unless host is a name or a wildcard
}

func split(pattern allowlists.Pattern) parts {
	text := pattern.String()
	p := parts{host: text}
	if strings.HasPrefix(text, "[") {
		p.host, p.port, _ = strings.Cut(text[1:], "]:")
	} else if strings.Count(text, ":") == 1 {
		p.host, p.port, _ = strings.Cut(text, ":")
	}
	if addr, err := netip.ParseAddr(p.host); err == nil {
		p.prefix = netip.PrefixFrom(addr, addr.BitLen())
	} else if prefix, err := netip.ParsePrefix(p.host); err == nil {
		p.prefix = prefix
	}
	return p
}

func (p parts) local() bool {
	return p.host == "localhost" || strings.HasSuffix(p.host, ".localhost") || p.prefix.Addr().IsLoopback()
}

// wider yields the hosts of the patterns that cover p's: its own comes first.
func (p parts) wider() iter.Seq[string] {
	return func(yield func(string) bool) {
		if p.prefix.IsValid() {
			for bits := p.prefix.Bits(); bits >= 0; bits-- {
				if !yield(netip.PrefixFrom(p.prefix.Addr(), bits).Masked().String()) {
					return
				}
			}
			return
		}
		name := strings.TrimPrefix(p.host, "*.")
		for more := yield(p.host); more; {
			if _, name, more = strings.Cut(name, "."); more {
				more = yield("*." + name)
			}
		}
	}
}

// A denyIndex finds the deny rules that overlap an allow rule.
type denyIndex struct {
	over  map[hostPort]*allowlists.Rule // by their own host
	under map[hostPort]*allowlists.Rule // by each host that covers theirs
}

// In a hostPort, port is a number, everyPort or somePort.
type hostPort struct{ host, port string }

const (
	everyPort = "*"
	somePort  = "?" // a second key for every rule that states one port
)

func indexDenies(rules []allowlists.Rule) denyIndex {
	d := denyIndex{map[hostPort]*allowlists.Rule{}, map[hostPort]*allowlists.Rule{}}
	for i := range rules {
		if !rules[i].Deny {
			continue
		}
		p := split(rules[i].Pattern)
		ports := []string{p.port, somePort}
		if p.port == "" || p.port == everyPort {
			ports = []string{everyPort}
		}
		into := d.over
		for host := range p.wider() {
			for _, port := range ports {
				into[hostPort{host, port}] = &rules[i]
			}
			into = d.under
		}
	}
	return d
}

// overlapping returns a deny rule that overlaps the allow rule r, or nil, and
// whether it covers all of r.
func (d denyIndex) overlapping(r allowlists.Rule) (found *allowlists.Rule, whole bool) {
	if r.Deny {
		return nil, false
	}
	p := split(r.Pattern)
	ports := []string{everyPort, p.port}
	switch p.port {
	case "":
		ports = []string{everyPort, "80", "443"}
	case everyPort:
		ports = []string{everyPort, somePort}
	}
	own := true
	for host := range p.wider() {
		for _, port := range ports {
			over, under := d.over[hostPort{host, port}], d.under[hostPort{host, port}]
			switch {
			case over != nil && (port == everyPort || port == p.port):
				return over, true
			case over != nil:
				found = over
			case under != nil && own:
				found = under
			}
		}
		own = false
	}
	return found, false
}

// indexEntries indexes hosts as if they were denied, and passes over what is no pattern.
func indexEntries(entries []entry) denyIndex {
	var rules []allowlists.Rule
	for _, e := range entries {
		if pattern, err := allowlists.ParsePattern(e.text); err == nil {
			rules = append(rules, allowlists.Rule{Pattern: pattern, Deny: true})
		}
	}
	return indexDenies(rules)
}

// overlaps reports whether an allow rule with that text would overlap an indexed rule.
func (d denyIndex) overlaps(text string) bool {
	rule, _, err := allowlists.ParseRule(text, false, allowlists.Origin{})
	found, _ := d.overlapping(rule)
	return err == nil && found != nil
}
