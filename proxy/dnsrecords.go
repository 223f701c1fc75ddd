package proxy

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"sbx/allowlists"
)

// This file answers SRV and TXT queries, the only ones for which the name server
// asks the host's. It never passes a query on: it makes its own of the allowed name.

const (
	recordTimeout = 4 * time.Second // less than the C library waits
	maxRecords    = 64
)

// services may stand before an allowed name. A label of the client's choice could carry data.
var services = []string{
	"_mongodb._tcp", "_ldap._tcp", "_ldaps._tcp", "_kerberos._tcp", "_postgresql._tcp", "_http._tcp", "_https._tcp", "_grpclb._tcp",
	"_etcd-client._tcp", "_etcd-client-ssl._tcp", "_couchbase._tcp", "_couchbases._tcp", "_xmpp-client._tcp", "_sip._tcp", "_sips._tcp",
	"_imaps._tcp", "_submission._tcp", "_submissions._tcp", "_matrix-fed._tcp", "_minecraft._tcp",
}

// A RecordResolver looks up rooted names, as [net.Resolver] does.
type RecordResolver interface {
	LookupSRV(ctx context.Context, service, proto, name string) (string, []*net.SRV, error)
	LookupTXT(ctx context.Context, name string) ([]string, error)
}

// splitService returns the name that the rules judge, and for an SRV query the
// known service before it, with a final dot.
func splitService(q dns.Question) (service, name string) {
	if labels := strings.SplitN(q.Name, ".", 3); q.Qtype == dns.TypeSRV && len(labels) == 3 {
		if i := slices.Index(services, strings.ToLower(labels[0]+"."+labels[1])); i >= 0 {
			return services[i] + ".", labels[2]
		}
	}
	return "", q.Name
}

// answerFromHost answers an SRV or TXT query about req.Target. Nobody is asked in ask
// mode, since a resolver would not wait.
func (n *nameServer) answerFromHost(q dns.Question, service string, req Request) (records []dns.RR, rcode int) {
	s := n.session
	req.Decision = s.rules().Decide(allowlists.Query{Target: req.Target, Time: req.Time, Waiver: s.waiver()})
	if !req.Decision.Allowed() {
		n.record(req, q.Qtype, nil)
		return nil, dns.RcodeNameError
	}
	started := time.Now()
	finishRow, err := s.beginRow(req)
	if err != nil {
		return nil, dns.RcodeServerFailure
	}
	ctx, cancel := context.WithTimeout(s.ctx, recordTimeout)
	defer cancel()
	records, err = s.server.lookUpRecords(ctx, q, service+req.Target.Host()+".")
	if missing, ok := errors.AsType[*net.DNSError](err); ok && missing.IsNotFound {
		err = nil // the name itself has a stand-in address
	} else if err != nil {
		rcode = dns.RcodeServerFailure
	}
	finishRow(Outcome{Decision: req.Decision, Duration: time.Since(started), Err: err})
	return records[:min(len(records), maxRecords)], rcode
}

func (s *Server) lookUpRecords(ctx context.Context, q dns.Question, rooted string) (records []dns.RR, err error) {
	resolver := s.Records
	if resolver == nil {
		resolver = net.DefaultResolver
	}
	if q.Qtype == dns.TypeSRV {
		_, servers, err := resolver.LookupSRV(ctx, "", "", rooted)
		for _, srv := range servers {
			records = append(records, &dns.SRV{Hdr: recordHeader(q), Priority: srv.Priority, Weight: srv.Weight, Port: srv.Port, Target: srv.Target})
		}
		return records, err
	}
	texts, err := resolver.LookupTXT(ctx, rooted)
	for _, text := range texts {
		const maxString = 255
		record := &dns.TXT{Hdr: recordHeader(q)}
		for part := range slices.Chunk([]byte(text), maxString) {
			record.Txt = append(record.Txt, strings.ReplaceAll(string(part), `\`, `\\`)) // the library reads escapes
		}
		records = append(records, record)
	}
	return records, err
}
