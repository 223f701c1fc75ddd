package proxy

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"sbx/allowlists"
	"sbx/internal/attach"
)

func TestCapturedConnectionGoesByName(t *testing.T) {
	s := newSandbox(t, "a.test:22")
	accept := s.manual(publicIP)
	client, origin := s.visit("a.test", 22, ""), accept()
	origin.say("SSH-2.0-server\r\n")
	client.expect("SSH-2.0-server\r\n")
	client.say("SSH-2.0-client\r\n")
	origin.expect("SSH-2.0-client\r\n")
	s.wantHistory("begin a.test:22, resolve a.test, dial 203.0.113.1:22")

	s.setRules("")
	client.rest()
	if row := s.wantRow(0, "a.test:22 allowed listed 0", "not allowed"); row.Kind != KindTCP || row.BytesUp != 16 || row.Address != publicIP {
		t.Errorf("the row is %+v", row)
	}
}

func TestCapturedAddressNeedsAnAddressRule(t *testing.T) {
	s := newSandbox(t, "a.test [2001:db8::1]:443")
	s.origin(publicIP6, echo)
	client := s.capture(publicIP6, 443)
	client.say("\x00")
	client.expect("\x00")
	s.capture(publicIP, 443).wantReset()
	s.capture(s.fakeIP("a.test").Next(), 443).wantReset()
	s.wantHistory("begin [2001:db8::1]:443, dial [2001:db8::1]:443, begin 203.0.113.1:443, begin 198.18.0.3:443")
}

func TestCapturedFailuresReachTheClient(t *testing.T) {
	s := newSandbox(t, "a.test b.test")
	s.setAnswer(privateIP)
	if body := s.visit("b.test", 81, request("b.test")).wantReply(403, "unlisted").text(); !strings.Contains(body, "sbx allow add b.test:81") {
		t.Errorf("the body is %q", body)
	}
	s.wantRow(0, "b.test:81 denied unlisted 0", "")
	s.visit("a.test", 80, request("a.test")).wantReply(403, "private-address")
	s.visit("b.test", 80, request("b.test")).wantReply(502, "dial-failed")
	for _, opening := range []string{"", "SSH-2.0-x\r\n", record(helloFor("b.test"))} {
		s.visit("b.test", 443, opening).wantReset()
	}
}

func TestCapturedServerNameIsChecked(t *testing.T) {
	s := newSandbox(t, "a.test")
	accept := s.manual(publicIP)
	s.visit("a.test", 443, record(helloFor("a.test")))
	accept().expect(record(helloFor("a.test")))
	s.visit("a.test", 443, record(helloFor("b.test")))
	if got := accept().rest(); got != "" {
		t.Errorf("%q got through", got)
	}
	s.wantRow(2, "b.test:443 denied server-name 0", "a.test:443")
}

func TestStraightToTheCaptureListenerGoesNowhere(t *testing.T) {
	s := newSandbox(t, "127.0.0.0/8:*", func(r *rig) { r.server.destination = nil })
	if conn, err := net.Dial("tcp", s.captured); err == nil { // or the reset came first
		defer conn.Close()
		newPeer(t, conn).wantReset()
	}
	s.wantHistory("")

	// With connection tracking on, the kernel names the listener itself.
	s = newSandbox(t, "127.0.0.0/8:*")
	listener := netip.MustParseAddrPort(s.captured)
	s.capture(listener.Addr(), listener.Port()).wantReset()
	s.wantHistory("")
}

func TestProxyRequestToAFakeIPIsMappedBack(t *testing.T) {
	bothKinds(t, func(t *testing.T, request func(string) string) {
		s := newSandbox(t, "a.test")
		s.web(publicIP, greet)
		s.send(request(s.fakeIP("a.test").String()+":80")).wantReply(200, "")
		s.wantHistory("begin a.test:80, resolve a.test, dial 203.0.113.1:80")
	})
}

func TestHostPort(t *testing.T) {
	var checks atomic.Int64 // each recheck asks whether the target is blocked
	s := newSandbox(t, "", func(r *rig) {
		r.config = func(s *Session) { s.Rules = nil }
		r.server.Parent = through("http://parent.test")
	}, blocking(func(allowlists.Target, netip.Addr) bool {
		checks.Add(1)
		return false
	}))
	_, port, _ := net.SplitHostPort(s.hostPort)
	s.origin(loopback6, echo)
	client, hello := s.open(s.hostPort), record(helloFor("dev.test"))
	client.say(hello)
	client.expect(hello)
	s.wantHistory("begin localhost:" + port + ", dial 127.0.0.1:" + port + ", dial [::1]:" + port)
	before := checks.Load()
	eventually(t, "a whole recheck has left it open", func() bool { return checks.Load() >= before+2 })
	client.say("still here")
	client.expect("still here")
	client.Close()
	if row := s.wantRow(0, "localhost:"+port+" allowed host-port 0", ""); row.Kind != KindTCP {
		t.Errorf("the kind is %s", row.Kind)
	}

	s.web(loopback4, greet)
	for _, request := range []func(string) string{connect, get} {
		for _, host := range []string{"localhost:", "127.0.0.1:", "[::1]:"} {
			s.send(request(host+port)).wantReply(200, "")
			if body := s.send(request(host+"9")).wantReply(403, "unlisted").text(); !strings.Contains(body, "--host-port 9") {
				t.Errorf("the body is %q", body)
			}
		}
	}
}

func TestHostPortMustBeTheSessions(t *testing.T) {
	r := newRig(t, "")
	listener := r.listenerFile()
	defer listener.Close()
	sandbox, result := r.attach(t.Context())
	offerErr := attach.Offer(sandbox, []attach.Socket{{Kind: attach.HostPort, File: listener}})
	if err := await(t, result); err == nil || offerErr == nil || !strings.Contains(err.Error(), "host ports") {
		t.Errorf("the errors are %v and %v", err, offerErr)
	}
}

func TestSelfIsNeverDialled(t *testing.T) {
	s := newSandbox(t, "a.test:*,private 0.0.0.0:*", func(r *rig) {
		r.server.Self = func(at netip.AddrPort) bool { return at.Addr() == loopback4 && at.Port() != 80 }
	})
	s.web(loopback4, greet)
	s.setAnswer(netip.AddrFrom16(loopback4.As16()))
	for _, target := range []string{"a.test:81", "0.0.0.0:81", s.hostPort} {
		s.send(connect(target)).wantReply(403, "self")
		s.send(get(target)).wantReply(403, "self")
	}
	s.open(s.hostPort).wantReset()
	if s.wantRow(0, "a.test:81 denied self 403", ""); strings.Contains(s.history(), "dial") {
		t.Errorf("the proxy did %s", s.history())
	}
	s.send(get("a.test:80")).wantReply(200, "")
}

func TestAuthorizeComesFirst(t *testing.T) {
	bothKinds(t, func(t *testing.T, request func(string) string) {
		r := newRig(t, "a.test", func(r *rig) {
			r.config = func(s *Session) {
				s.Authorize = func(r *http.Request) bool { return r.Header.Get("Proxy-Authorization") == "right" }
			}
		})
		r.web(publicIP, greet)
		if got := r.send(request("a.test:80")).wantReply(407, "unauthorized").Header.Get("Proxy-Authenticate"); !strings.HasPrefix(got, "Basic ") {
			t.Errorf("the challenge is %q", got)
		}
		r.wantHistory("")
		r.send(strings.Replace(request("a.test:80"), "Host:", "Proxy-Authorization: right\r\nHost:", 1)).wantReply(200, "")
	})
}

func TestDrainLetsWhatIsOpenFinish(t *testing.T) {
	drain := make(chan struct{})
	s := newSandbox(t, "a.test", func(r *rig) { r.config = func(s *Session) { s.Drain = drain } })
	accept := s.manual(publicIP)
	unused, lookUps := s.send(""), s.open(s.streams)
	idle := s.send(get("a.test:443"))
	first := accept()
	first.request()
	first.say("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
	idle.wantReply(204, "")
	plain, plainOrigin := s.send(get("a.test")), accept()
	captured, origin := s.visit("a.test", 443, ""), accept()

	close(drain)
	for _, client := range []*peer{unused, lookUps, idle} {
		client.rest()
	}
	if _, err := net.Dial("tcp", s.addr); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a new client got %v", err)
	}
	plainOrigin.request()
	plainOrigin.say("HTTP/1.1 204 No Content\r\n\r\n")
	plain.wantReply(204, "")
	origin.say("still here")
	captured.expect("still here")
	select {
	case err := <-s.ended:
		t.Fatalf("Attach = %v, with a tunnel open", err)
	default:
	}
	captured.Close()
	origin.Close()
	must(0, await(t, s.ended))
}
