package proxy

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"sbx/allowlists"
)

func TestNameServerAnswersWithoutAskingOrLogging(t *testing.T) {
	s := newSandbox(t, "a.test git.test:22")
	reverse := func(ip string) string { return must(dns.ReverseAddr(ip)) }
	for _, network := range []string{"udp", "tcp"} {
		for _, test := range []struct {
			name  string
			qtype uint16
			want  string
		}{
			{"a.test", dns.TypeA, "198.18.0.2"},
			{"git.test", dns.TypeA, "198.18.0.3"},
			{"A.Test", dns.TypeA, "198.18.0.2"},
			{"a.test", dns.TypeAAAA, ""},
			{"a.test", dns.TypeMX, ""},
			{"a.test", dns.TypeSRV, ""},
			{"localhost", dns.TypeA, "127.0.0.1"},
			{"app.localhost", dns.TypeAAAA, "::1"},
			{reverse("198.18.0.3"), dns.TypePTR, "git.test."},
			{reverse("127.0.0.1"), dns.TypePTR, "localhost."},
			{reverse("::1"), dns.TypePTR, "localhost."},
			{reverse("fd73:6278::1"), dns.TypePTR, "localhost."},
		} {
			reply, got := s.ask(network, test.name, test.qtype), ""
			for _, record := range reply.Answer {
				if got += dns.Field(record, 1); record.Header().Ttl != 0 || record.Header().Name != dns.Fqdn(test.name) {
					t.Errorf("the record is %v", record)
				}
			}
			if reply.Rcode != dns.RcodeSuccess || got != test.want {
				t.Errorf("%s %v: code %d and %q", network, test, reply.Rcode, got)
			}
		}
	}
	s.wantHistory("")
}

func TestRefusedLookUpIsOneRow(t *testing.T) {
	s := newSandbox(t, "*.a.test !x.a.test")
	for lookUps := 1; lookUps <= 2; lookUps++ {
		for _, qtype := range []uint16{dns.TypeAAAA, dns.TypeA} {
			if reply := s.ask("udp", "B.test", qtype); reply.Rcode != dns.RcodeNameError || len(reply.Ns) > 0 {
				t.Errorf("the reply is %v", reply)
			}
		}
		s.wantRows(lookUps)
	}
	s.ask("tcp", "x.a.test", dns.TypeTXT)
	if row := s.wantRow(0, "b.test denied unlisted 0", ""); row.Kind != KindDNS || row.Target.Port() != 0 {
		t.Errorf("the row is %+v", row)
	}
	s.wantRow(2, "x.a.test denied denied 0", "")
	s.wantHistory("begin b.test, begin b.test, begin x.a.test")

	s.setRules("b.test")
	s.fakeIP("b.test")
}

func TestFakeIPsAreBoundedAndNeverReused(t *testing.T) {
	r := newRig(t, "*.a.test")
	names := newNameServer(&session{Session: r.session(), server: r.server})
	ask := func(i int) (netip.Addr, int) {
		records, code := names.answer(dns.Question{Name: fmt.Sprintf("n%d.a.test.", i), Qtype: dns.TypeA})
		if len(records) == 0 {
			return netip.Addr{}, code
		}
		ip, _ := netip.AddrFromSlice(records[0].(*dns.A).A)
		return ip, code
	}
	first, _ := ask(0)
	for i := range maxFakeIPs {
		ip, _ := ask(i)
		if name, _ := names.session.fakeIPs.name(ip); name.Host() != fmt.Sprintf("n%d.a.test", i) || !netip.MustParsePrefix("198.18.0.0/15").Contains(ip) {
			t.Fatalf("name %d has %v, which stands for %v", i, ip, name)
		}
	}
	if _, code := ask(maxFakeIPs); code != dns.RcodeServerFailure {
		t.Errorf("the code is %d", code)
	}
	r.wantRow(0, "n65536.a.test denied too-many-names 0", "taken")
	if again, _ := ask(0); again != first {
		t.Errorf("%v became %v", first, again)
	}
}

// stuckLog commits nothing until it is closed.
type stuckLog chan struct{}

func (l stuckLog) Begin(Request) (func(Outcome), error) {
	<-l
	return func(Outcome) {}, nil
}

func TestFloodOfQueriesIsBounded(t *testing.T) {
	log := make(stuckLog)
	s := newSandbox(t, "a.test", func(r *rig) { r.config = func(s *Session) { s.Log = log } })
	before := runtime.NumGoroutine()
	conn := must(net.Dial("udp", s.packets))
	defer conn.Close()
	for i := range 2000 {
		must(conn.Write(must(new(dns.Msg).SetQuestion(fmt.Sprintf("n%d.test.", i), dns.TypeA).Pack())))
	}
	query := string(must(new(dns.Msg).SetQuestion("a.test.", dns.TypeA).Pack()))
	for range maxDNSStreams {
		client := s.open(s.streams)
		client.say(prefixed(2, query))
		client.expect("\x00")
	}
	s.open(s.streams).rest()
	if grown := runtime.NumGoroutine() - before; grown > maxDNSStreams+20 {
		t.Errorf("there are %d more goroutines", grown)
	}
	close(log)

	var recent lookUpGroups
	for i := range 3 * maxLookUpGroups {
		recent.startsLookUp(Request{Target: must(allowlists.ParseName(fmt.Sprintf("n%d.test", i)))}, dns.TypeA)
	}
	if len(recent.recent) > maxLookUpGroups {
		t.Errorf("%d names are remembered", len(recent.recent))
	}
}

func FuzzQuery(f *testing.F) {
	long := strings.Repeat(strings.Repeat("x", 60)+".", 4) + "a.test."
	for _, name := range []string{".", "a b.a.test.", "a.test:443.", "1.2.3.4.", "in-addr.arpa.", "x.ip6.arpa.", `x\.y.a.test.`, long} {
		query := must(new(dns.Msg).SetQuestion(name, dns.TypeA).Pack())
		f.Add(query)
		f.Add(query[:12])
		f.Add(query[:len(query)-3])
	}
	rules := parseRules("*.a.test")
	names := newNameServer(&session{Session: Session{Rules: func() *allowlists.Set { return rules }}, server: new(Server)})
	f.Fuzz(func(t *testing.T, query []byte) {
		packed := names.reply(query, dns.MinMsgSize)
		if packed == nil {
			return
		}
		var reply dns.Msg
		if err := reply.Unpack(packed); err != nil || len(packed) > dns.MinMsgSize {
			t.Fatalf("a reply of %d bytes: %v", len(packed), err)
		}
		for _, record := range reply.Answer {
			if strings.ContainsAny(record.Header().Name, `\: `) {
				t.Errorf("answered %v", record)
			}
		}
	})
}

// recordStub notes each look-up in the rig's history, and has 40 records for every name.
type recordStub struct{ *rig }

func (r recordStub) note(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
}

func (r recordStub) LookupSRV(_ context.Context, _, _, name string) (string, []*net.SRV, error) {
	r.note("SRV " + name)
	return "", slices.Repeat([]*net.SRV{{Target: "shard.a.test.", Port: 27017}}, 40), nil
}

func (r recordStub) LookupTXT(_ context.Context, name string) ([]string, error) {
	r.note("TXT " + name)
	return []string{`a\b` + strings.Repeat("x", 300)}, nil
}

func TestRecordLookUpsCarryOnlyAnAllowedName(t *testing.T) {
	s := newSandbox(t, "db.test:27017 *.a.test !no.a.test", func(r *rig) { r.server.Records = recordStub{r} })
	if reply := s.ask("tcp", "_MongoDB._tcp.Db.Test", dns.TypeSRV); len(reply.Answer) != 40 || dns.Field(reply.Answer[0], 4) != "shard.a.test." {
		t.Errorf("the reply is %v", reply)
	}
	if text := s.ask("udp", "dB.test", dns.TypeTXT).Answer[0].(*dns.TXT).Txt; strings.Join(text, "") != `a\\b`+strings.Repeat("x", 300) {
		t.Errorf("the text is %q", text)
	}
	if reply := s.ask("udp", "_ldap._tcp.db.test", dns.TypeSRV); !reply.Truncated {
		t.Errorf("%d records are in one packet", len(reply.Answer))
	}
	for _, name := range []string{"_data._tcp.db.test", "_data._tcp.x.a.test", "_mongodb._tcp.no.a.test", "_mongodb._tcp.data.db.test"} {
		if reply := s.ask("udp", name, dns.TypeSRV); len(reply.Answer) > 0 {
			t.Errorf("the reply is %v", reply)
		}
	}
	s.wantHistory("begin db.test, SRV _mongodb._tcp.db.test., begin db.test, TXT db.test., begin db.test, SRV _ldap._tcp.db.test., " +
		"begin _data._tcp.db.test, begin no.a.test, begin data.db.test")
}
