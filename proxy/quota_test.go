package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/miekg/dns"

	"sbx/internal/dev/testnet"
)

func (p *peer) wantExplanation(status int, reason, want string) {
	p.t.Helper()
	if text := p.wantReply(status, reason).text(); !strings.Contains(text, want) {
		p.t.Errorf("the reply is %q, want %q in it", text, want)
	}
}

func (p *peer) wantOverload(want string) {
	p.t.Helper()
	p.wantExplanation(http.StatusServiceUnavailable, "overloaded", want)
}

// status sends raw on a connection of its own, and returns the reply's status.
func (r *rig) status(raw string) int {
	p := r.send(raw)
	defer p.Close()
	return p.reply().StatusCode
}

// wantOtherSessionServed checks that a second session of the server is served.
func (r *rig) wantOtherSessionServed(raw string) {
	r.t.Helper()
	first := r.addr
	r.serve(r.session())
	if status := r.status(raw); status != http.StatusOK {
		r.t.Errorf("another session got status %d", status)
	}
	r.addr = first
}

func TestConnectionsAreLimitedForEachSession(t *testing.T) {
	if descriptorLimit() < 2*maxConnections+1000 {
		testnet.Lacks(t, "the limit on open files is too low")
	}
	warnings := make(chan error, 2)
	r := newRig(t, "a.test", func(r *rig) {
		r.server.descriptors = 1 << 20
		r.config = func(s *Session) { s.Warn = func(err error) { warnings <- err } }
	})
	r.web(publicIP, greet)
	tunnel := r.tunnel("a.test:443")
	for range maxConnections - 1 {
		conn := must(net.Dial("tcp", r.addr))
		defer conn.Close()
	}
	r.send(connect("a.test:443")).wantOverload("4096 connections open")
	r.send(get("a.test")).wantOverload("4096 connections open")
	if err := await(t, warnings); !strings.Contains(err.Error(), "4096") || len(warnings) > 0 {
		t.Errorf("warned of %v, and %d more times", err, len(warnings))
	}
	r.wantOtherSessionServed(get("a.test"))

	tunnel.Close()
	eventually(t, "there is room again", func() bool { return r.status(get("a.test")) == http.StatusOK })
}

func TestScarceDescriptorsAreLeftToQuietSessions(t *testing.T) {
	s := newSandbox(t, "a.test", func(r *rig) { r.server.descriptors = 128 })
	s.web(publicIP, greet)
	for range 48 {
		s.send("GET ")
	}
	s.send(get("a.test")).wantOverload("short of file descriptors")
	captured := s.open(s.captured)
	captured.say(request("a.test"))
	captured.wantOverload("short of file descriptors")
	s.wantOtherSessionServed(get("a.test"))
}

func TestEveryKindOfConnectionGivesItsSlotBack(t *testing.T) {
	s := newSandbox(t, "a.test closed.test")
	s.web(publicIP, greet)
	s.answers["closed.test"] = []netip.Addr{otherIP}
	var clients []*peer
	for _, raw := range []string{"", "GET ", "nonsense\r\n\r\n", get("a.test") + connect("a.test:443")} {
		clients = append(clients, s.send(raw))
	}
	for _, host := range []string{"a.test", "closed.test", "denied.test"} {
		clients = append(clients, s.send(get(host)), s.send(connect(host+":443")))
	}
	clients = append(clients, s.visit("a.test", 80, request("a.test")), s.visit("closed.test", 80, request("closed.test")),
		s.capture(privateIP, 22), s.capture(loopback4, 22))
	s.ask("tcp", "a.test", dns.TypeA)
	for _, client := range clients {
		_ = closeWrite(client.Conn) // some have been reset
		client.rest()
		client.Close()
	}
	eventually(t, "none is counted", func() bool { return s.server.connections.Load() == 0 })
}

func headerOf(lines int) string {
	return "GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\n" + strings.Repeat("a:b\r\n", lines-2)
}

func TestUnfinishedHeadersAreBounded(t *testing.T) {
	r := newRig(t, "a.test")
	r.web(publicIP, greet)
	for header, status := range map[string]int{
		headerOf(maxHeaderLines + 1):                        http.StatusBadRequest,
		headerOf(2) + strings.Repeat("a", 2*maxHeaderBytes): http.StatusRequestHeaderFieldsTooLarge,
	} {
		r.send(header).wantReply(status, "")

		keptAlive := r.send(get("a.test"))
		keptAlive.wantReply(http.StatusOK, "").text()
		keptAlive.say(header)
		keptAlive.wantReply(status, "")
	}
}

func TestHalfAPrefaceDoesNotLiftTheLimitOnLines(t *testing.T) {
	l := newTLSRig(t, "a.test|GET", greet)
	client := newPeer(t, tls.Client(l.tunnel("a.test:443"), &tls.Config{ServerName: "a.test", RootCAs: trusting(l.ours), NextProtos: []string{alpnHTTP2}}))
	client.say("PRI * HTTP/2.0\r\n" + strings.Repeat("a:b\r\n", maxHeaderLines+1))
	client.wantReply(http.StatusBadRequest, "")
}

func TestBodiesAndEarlierHeadersCountAsNoLines(t *testing.T) {
	r := newRig(t, "a.test")
	r.web(publicIP, func(_ http.ResponseWriter, r *http.Request) { must(io.Copy(io.Discard, r.Body)) })
	client, body := r.send(""), strings.Repeat("\n", 100*maxHeaderLines)
	client.say(fmt.Sprintf("POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\nContent-Length: %d\r\n\r\n%s", len(body), body))
	client.wantReply(http.StatusOK, "").text()
	for range 3 {
		client.say(headerOf(maxHeaderLines) + "\r\n")
		client.wantReply(http.StatusOK, "").text()
	}
}

func TestRunningOutOfDescriptorsIsExplained(t *testing.T) {
	// In a process of its own, no other test's leftovers free a descriptor.
	testnet.Run(t, func(*testnet.Network) { runOutOfDescriptors(t) })
}

func runOutOfDescriptors(t *testing.T) {
	r := newRig(t, "a.test")
	r.origin(publicIP, echo)
	waiting := r.send("")
	tunnel := r.tunnel("a.test:443")
	tunnel.say("accepted")
	tunnel.expect("accepted")

	var usual syscall.Rlimit
	must(0, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	must(0, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 200, Max: usual.Max}))
	var taken []int
	restore := func() {
		must(0, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual))
		for _, fd := range taken {
			syscall.Close(fd)
		}
		taken = nil
	}
	defer restore()
	for fd, err := syscall.Dup(0); err == nil; fd, err = syscall.Dup(0) {
		taken = append(taken, fd)
	}

	// Without a descriptor for the client, and then without one for the origin.
	syscall.Close(taken[0])
	taken = taken[1:]
	var conn net.Conn
	eventually(t, "the test has the last descriptor", func() bool { conn, _ = net.Dial("tcp", r.addr); return conn != nil })
	defer conn.Close()
	late := newPeer(t, conn)
	late.say(connect("a.test:443"))
	late.wantOverload("run out of file descriptors")
	tunnel.say("still open")
	tunnel.expect("still open")

	must(0, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 3, Max: usual.Max}))
	waiting.say(connect("a.test:443"))
	waiting.wantOverload("run out of file descriptors")

	restore()
	r.tunnel("a.test:443")
}

func TestDeadResolverIsExplained(t *testing.T) {
	socket := must(net.ListenPacket("udp", "127.0.0.1:0"))
	defer socket.Close()
	var dead atomic.Bool
	resolver := &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		if dead.Load() {
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
		return net.Dial("udp", socket.LocalAddr().String())
	}}
	go func() {
		_ = dns.ActivateAndServe(nil, socket, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			reply := new(dns.Msg).SetReply(query)
			reply.RecursionAvailable, reply.Answer = true, addressRecords(query.Question[0], publicIP)
			_ = w.WriteMsg(reply)
		}))
	}()
	r := newRig(t, "a.test", func(r *rig) {
		r.server.Resolve = func(ctx context.Context, host string) ([]netip.Addr, error) { return lookUpRooted(ctx, resolver, host) }
	})
	r.origin(publicIP, echo)

	dead.Store(true)
	r.send(connect("a.test:443")).wantExplanation(http.StatusBadGateway, "lookup-failed", "no answer from the name server")
	r.wantRow(0, "a.test:443 allowed listed 502", "no answer from the name server")
	r.wantHistory("begin a.test:443")
	dead.Store(false)
	r.tunnel("a.test:443")
}

func TestSlowLookUpsAreLimitedForEachSession(t *testing.T) {
	var hanging atomic.Int64
	r := newRig(t, "a.test *.slow.test", func(r *rig) {
		r.server.Resolve = func(ctx context.Context, host string) ([]netip.Addr, error) {
			if host == "a.test" {
				return r.resolve(ctx, host)
			}
			hanging.Add(1)
			return hang[string, []netip.Addr](ctx, host)
		}
	})
	r.web(publicIP, greet)
	const flood = maxLookUps + 20
	for i := range flood {
		r.send(connect(fmt.Sprintf("n%d.slow.test:443", i)))
	}
	eventually(t, "all wait", func() bool { return strings.Count(r.history(), "begin") == flood && hanging.Load() >= maxLookUps })
	r.wantOtherSessionServed(get("a.test"))
	if n := hanging.Load(); n != maxLookUps {
		t.Errorf("%d look-ups are under way", n)
	}
}
