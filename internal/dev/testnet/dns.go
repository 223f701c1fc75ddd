package testnet

import (
	"net"
	"net/netip"
	"strings"

	"github.com/miekg/dns"
)

// Both ranges are local throughout, so a test may listen on any free address.
var (
	publicRange  = netip.MustParsePrefix("203.0.113.0/24")
	privateRange = netip.MustParsePrefix("10.99.0.0/24")
)

// The addresses with an origin on them.
var (
	AddrA       = netip.MustParseAddr("203.0.113.10") // a.test
	AddrB       = netip.MustParseAddr("203.0.113.11") // b.test
	AddrPrivate = netip.MustParseAddr("10.99.0.10")   // private.test
	AddrOwn     = netip.MustParseAddr("198.51.100.1") // own.test: public, but on one of the host's interfaces
)

var (
	addrAPI    = netip.MustParseAddr("203.0.113.20")
	addrGitHub = netip.MustParseAddr("203.0.113.21")
	addrForged = netip.MustParseAddr("203.0.113.22")
	addrDNS    = netip.MustParseAddr("203.0.113.53")
	addrClosed = netip.MustParseAddr("203.0.113.99")
	addrDead   = netip.MustParseAddr("2001:db8::2")
)

// zone has the addresses of each name and of every name below it.
var zone = map[string][]netip.Addr{
	"a.test.":            {AddrA},
	"b.test.":            {AddrB},
	"private.test.":      {AddrPrivate},
	"own.test.":          {AddrOwn},
	"loopback.test.":     {netip.MustParseAddr("127.0.0.1")},
	"dual.test.":         {addrDead, AddrA},
	"closed.test.":       {addrClosed},
	"api.anthropic.com.": {addrAPI},
	"api.openai.com.":    {addrAPI},
	"chatgpt.com.":       {addrAPI}, // Codex asks it for models, and retries for seconds if it is not there
	"gateway.test.":      {addrAPI},
	"amazonaws.com.":     {addrAPI}, // Bedrock
	"api.aws.":           {addrAPI}, // Bedrock's Mantle
	"googleapis.com.":    {addrAPI}, // Vertex AI
	"azure.com.":         {addrAPI}, // Foundry
	"github.com.":        {addrGitHub},
	"github.test.":       {addrGitHub},
	"forged.test.":       {addrForged},
}

// serveDNS serves UDP only: no answer is long enough to need TCP.
func (n *Network) serveDNS() error {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addrDNS, 53)))
	if err != nil {
		return err
	}
	n.servers = append(n.servers, conn)
	server := &dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(n.answer)}
	go func() { _ = server.ActivateAndServe() }()
	return nil
}

func (n *Network) answer(w dns.ResponseWriter, query *dns.Msg) {
	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative, reply.RecursionAvailable = true, true
	for _, q := range query.Question {
		n.questions.add(strings.TrimSuffix(q.Name, "."))
		addrs := addresses(q.Name)
		if addrs == nil {
			reply.Rcode = dns.RcodeNameError
		}
		header := dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET, Ttl: 60}
		if name, ok := strings.CutPrefix(q.Name, "_mongodb._tcp."); ok && q.Qtype == dns.TypeSRV && addrs != nil {
			reply.Answer = append(reply.Answer, &dns.SRV{Hdr: header, Port: 27017, Target: "shard." + name})
		} else if q.Qtype == dns.TypeTXT && addrs != nil {
			reply.Answer = append(reply.Answer, &dns.TXT{Hdr: header, Txt: []string{"replicaSet=test"}})
		}
		for _, addr := range addrs {
			switch {
			case q.Qtype == dns.TypeA && addr.Is4():
				reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
			case q.Qtype == dns.TypeAAAA && addr.Is6():
				reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
			}
		}
	}
	_ = w.WriteMsg(reply) // the client asks again
}

func addresses(name string) []netip.Addr {
	for name = strings.ToLower(name); name != ""; _, name, _ = strings.Cut(name, ".") {
		if addrs, ok := zone[name]; ok {
			return addrs
		}
	}
	return nil
}
