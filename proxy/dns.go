package proxy

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"

	"sbx/allowlists"
)

const (
	// packetReaders is how many UDP queries are answered at once. A flood waits
	// in the socket's buffer, where the kernel bounds it.
	packetReaders = 4

	maxDNSStreams    = 64
	dnsStreamTimeout = 10 * time.Second
	maxQuerySize     = 4096

	// Queries for one name within lookUpWindow may belong to one look-up.
	lookUpWindow    = time.Second
	maxLookUpGroups = 1024
)

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	loopback6 = netip.IPv6Loopback()

	// The sandbox's own addresses, which programs look up to name themselves.
	sandbox4 = netip.AddrFrom4([4]byte{198, 18, 0, 1})
	sandbox6 = netip.AddrFrom16([16]byte{0xfd, 0x73, 0x62, 0x78, 15: 1})
)

// nameServer is a session's DNS stub. It asks no other server for an address. The
// library's own server is not used, since that starts a goroutine for every packet.
type nameServer struct {
	session *session
	streams chan struct{} // holds a token for each TCP client
	refused lookUpGroups
}

func newNameServer(s *session) *nameServer {
	return &nameServer{session: s, streams: make(chan struct{}, maxDNSStreams)}
}

func (n *nameServer) servePackets(conn net.PacketConn) error {
	query := make([]byte, maxQuerySize)
	for {
		size, client, err := conn.ReadFrom(query)
		if err != nil {
			return err
		}
		if reply := n.reply(query[:size], dns.MinMsgSize); reply != nil {
			_, _ = conn.WriteTo(reply, client) // the client asks again
		}
	}
}

func (n *nameServer) serveStream(conn *clientConn) {
	defer conn.release()
	select {
	case n.streams <- struct{}{}:
		defer func() { <-n.streams }()
	default:
		return
	}
	defer onCancel(n.session.accepting, func() { conn.Close() })()

	framed, query := dns.Conn{Conn: conn}, make([]byte, maxQuerySize)
	for conn.SetDeadline(time.Now().Add(dnsStreamTimeout)) == nil {
		size, err := framed.Read(query)
		if err != nil {
			return
		}
		reply := n.reply(query[:size], dns.MaxMsgSize)
		if reply == nil {
			return
		}
		if _, err := framed.Write(reply); err != nil {
			return
		}
	}
}

// reply returns at most limit bytes, and nil for what is not a query.
func (n *nameServer) reply(packet []byte, limit int) []byte {
	var query, reply dns.Msg
	if query.Unpack(packet) != nil || query.Response {
		return nil
	}
	reply.SetReply(&query)
	reply.Authoritative, reply.RecursionAvailable = true, true
	switch {
	case query.Opcode != dns.OpcodeQuery:
		reply.Rcode = dns.RcodeNotImplemented
	case len(query.Question) != 1 || query.Question[0].Qclass == 0: // the library accepts a truncated question
		reply.Rcode = dns.RcodeFormatError
	case query.Question[0].Qclass != dns.ClassINET:
		reply.Rcode = dns.RcodeRefused
	default:
		reply.Answer, reply.Rcode = n.answer(query.Question[0])
	}
	reply.Truncate(limit)
	packed, err := reply.Pack()
	if err != nil {
		return nil
	}
	return packed
}

// answer replies to one question. Nothing in the reply may be cached (no time to
// live, no SOA record), so that a change of rules holds for the next look-up.
func (n *nameServer) answer(q dns.Question) (records []dns.RR, rcode int) {
	s := n.session
	service, text := splitService(q)
	name, err := allowlists.ParseName(text)
	if err != nil {
		return nil, dns.RcodeNameError
	}
	if name.Local() {
		return addressRecords(q, loopback4, loopback6), dns.RcodeSuccess
	}
	if ips := s.localAddresses(name); ips != nil {
		return addressRecords(q, ips...), dns.RcodeSuccess
	}
	if host, ok := n.reverse(name.Host()); ok {
		if q.Qtype == dns.TypePTR {
			records = []dns.RR{&dns.PTR{Hdr: recordHeader(q), Ptr: host + "."}}
		}
		return records, dns.RcodeSuccess
	}

	req := Request{Time: s.server.now(), Kind: KindDNS, Target: name}
	if service != "" || q.Qtype == dns.TypeTXT {
		return n.answerFromHost(q, service, req)
	}
	req.Decision = s.rules().Decide(allowlists.Query{Target: name, Time: req.Time})
	// Learning and asking wait for the connection, which has a port.
	later := req.Decision.Unsettled() && (s.Learn || s.Ask != nil)
	if !req.Decision.Allowed() && !later {
		n.record(req, q.Qtype, nil)
		return nil, dns.RcodeNameError
	}
	ip, ok := s.fakeIPs.assign(name)
	if !ok {
		req.Decision.Verdict, req.Decision.Reason = allowlists.Denied, allowlists.ReasonTooManyNames
		n.record(req, q.Qtype, fmt.Errorf("all %d stand-in addresses are taken", maxFakeIPs))
		return nil, dns.RcodeServerFailure
	}
	return addressRecords(q, ip), dns.RcodeSuccess
}

// record logs a refusal, which stands even if that fails.
func (n *nameServer) record(req Request, qtype uint16, why error) {
	if n.refused.startsLookUp(req, qtype) {
		_ = n.session.record(req, why)
	}
}

func recordHeader(q dns.Question) dns.RR_Header {
	return dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET}
}

// addressRecords returns those of ips that q asks for.
func addressRecords(q dns.Question, ips ...netip.Addr) (records []dns.RR) {
	for _, ip := range ips {
		if q.Qtype == dns.TypeA && ip.Is4() {
			records = append(records, &dns.A{Hdr: recordHeader(q), A: ip.AsSlice()})
		} else if q.Qtype == dns.TypeAAAA && ip.Is6() {
			records = append(records, &dns.AAAA{Hdr: recordHeader(q), AAAA: ip.AsSlice()})
		}
	}
	return records
}

// reverse returns the host for a reverse look-up that concerns only the sandbox.
func (n *nameServer) reverse(name string) (string, bool) {
	ip, err := parseReverse(name)
	if err != nil {
		return "", false
	}
	if ip = ip.Unmap(); ip.IsLoopback() || ip == sandbox4 || ip == sandbox6 {
		return "localhost", true
	}
	host, ok := n.session.fakeIPs.name(ip)
	return host.Host(), ok
}

var errNotReverse = errors.New("not the reverse name of an address")

func parseReverse(name string) (netip.Addr, error) {
	labels := strings.Split(name, ".")
	slices.Reverse(labels)
	switch {
	case strings.HasSuffix(name, ".in-addr.arpa"):
		return netip.ParseAddr(strings.Join(labels[2:], "."))
	case strings.HasSuffix(name, ".ip6.arpa") && len(labels) == 2+2*net.IPv6len:
		if ip, err := hex.DecodeString(strings.Join(labels[2:], "")); err == nil && len(ip) == net.IPv6len {
			return netip.AddrFrom16([16]byte(ip)), nil
		}
	}
	return netip.Addr{}, errNotReverse
}

// lookUpGroups tells which queries belong together. One look-up sends a query for
// each of A, AAAA and, from a browser, HTTPS, in any order.
type lookUpGroups struct {
	mu     sync.Mutex
	recent map[allowlists.Target]lookUpGroup
}

type lookUpGroup struct {
	since   time.Time
	queries [3]int // by type
}

// startsLookUp reports whether a query is the first of its look-up.
func (p *lookUpGroups) startsLookUp(req Request, qtype uint16) bool {
	i := slices.Index([]uint16{dns.TypeA, dns.TypeAAAA, dns.TypeHTTPS}, qtype)
	if i < 0 {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.recent == nil || len(p.recent) == maxLookUpGroups {
		p.recent = make(map[allowlists.Target]lookUpGroup)
	}
	seen := p.recent[req.Target]
	if !fresh(seen.since, req.Time, lookUpWindow) {
		seen = lookUpGroup{}
	}
	starts := seen.queries[i] == slices.Max(seen.queries[:])
	if seen.queries[i]++; starts {
		seen.since = req.Time
	}
	p.recent[req.Target] = seen
	return starts
}
