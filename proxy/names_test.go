package proxy

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// prefixed returns s after its length, in size bytes.
func prefixed(size int, s string) string {
	n := len(s)
	return string([]byte{byte(n >> 16), byte(n >> 8), byte(n)}[3-size:]) + s
}

// helloFor returns a ClientHello with the given server names.
func helloFor(names ...string) string {
	var list string
	for _, name := range names {
		list += "\x00" + prefixed(2, name)
	}
	start := "\x03\x03" + strings.Repeat("r", 32) + "\x00" + "\x00\x02\xc0\x2f" + "\x01\x00"
	return "\x01" + prefixed(3, start+prefixed(2, "\x00\x00"+prefixed(2, prefixed(2, list))))
}

func record(body string) string { return "\x16\x03\x01" + prefixed(2, body) }

const (
	post     = "POST / HTTP/1.1\r\nHost: a.test\r\n"
	inChunks = post + "Transfer-Encoding: chunked\r\n\r\n"

	// foreignHTTP2 is the preface, and a HEADERS frame with an :authority.
	foreignHTTP2 = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x08\x01\x04\x00\x00\x00\x01" + "\x01\x06b.test"
)

func TestRealHandshakes(t *testing.T) {
	for name, config := range map[string]*tls.Config{
		"TLS 1.3": {},
		"TLS 1.2": {MaxVersion: tls.VersionTLS12},
		"retry":   {CurvePreferences: []tls.CurveID{tls.CurveP384}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "a.test example.com")
			origin := httptest.NewUnstartedServer(http.HandlerFunc(greet))
			origin.TLS, origin.Config.ErrorLog = config, log.New(io.Discard, "", 0)
			origin.StartTLS()
			defer origin.Close()
			r.route(publicIP, origin.Listener)

			client := origin.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
			client.ServerName, client.ClientSessionCache = "example.com", tls.NewLRUClientSessionCache(1)
			for i, target := range []string{"example.com:443", "a.test:443"} {
				conn := tls.Client(r.tunnel(target), client)
				fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
				expect(t, conn, "HTTP/1.0 200")
				if state := conn.ConnectionState(); state.DidResume != (i == 1) || state.HelloRetryRequest != (name == "retry") {
					t.Errorf("resumed: %v, retried: %v", state.DidResume, state.HelloRetryRequest)
				}
			}
			client.ServerName = "www.example.com"
			if err := tls.Client(r.tunnel("a.test:443"), client).Handshake(); err == nil {
				t.Error("a name that is not allowed got through")
			}
			r.wantRow(4, "www.example.com:443 denied server-name 0", "a.test:443")
		})
	}
}

func TestForeignServerNameEndsTheTunnel(t *testing.T) {
	r := newRig(t, "a.test:8443 b.test") // b.test, but not on this port
	accept, hello := r.manual(publicIP), record(helloFor("B.test")[:20])+record(helloFor("B.test")[20:])
	client, origin := r.send(connect("a.test:8443")+hello[:30]), accept()
	client.expect(established)
	origin.say("not held")
	client.expect("not held")
	for i := 30; i < len(hello); i++ {
		client.say(hello[i : i+1])
	}
	if got := origin.rest() + client.rest(); got != "" {
		t.Errorf("%q got through", got)
	}
	r.wantRow(0, "a.test:8443 allowed listed 200", "server name b.test is not allowed")
	r.wantRow(1, "b.test:8443 denied server-name 0", "a.test:8443")
}

func TestUncheckedHelloNeverLeaves(t *testing.T) {
	hello := record(helloFor("b.test"))
	for input, want := range map[string]string{
		record(helloFor("a.test", "b.test")): "denied server-name",
		hello[:len(hello)-1]:                 "allowed listed",
	} {
		r := newRig(t, "a.test")
		accept := r.manual(publicIP)
		r.send(connect("a.test:443") + input).halfClose()
		if got := accept().rest(); got != "" {
			t.Errorf("%q got through", got)
		}
		r.wantRow(0, "a.test:443 "+want+" 200", "TLS")
	}
}

func TestLosingTheServerNameClosesTheTunnel(t *testing.T) {
	r := newRig(t, "a.test b.test")
	accept, hello := r.manual(publicIP), record(helloFor("b.test"))
	client, origin := r.tunnel("a.test:443"), accept()
	client.say(hello)
	origin.expect(hello)
	r.setRules("a.test")
	client.rest()
	r.wantRow(0, "a.test:443 allowed listed 200", "server name b.test")
	r.wantRow(1, "b.test:443 allowed listed 0", "")
	r.wantRow(2, "b.test:443 denied server-name 0", "a.test:443")
}

func TestForeignHostEndsTheConnection(t *testing.T) {
	s := newSandbox(t, "a.test:8080 c.test:8080")
	accept := s.manual(publicIP)
	client, origin := s.visit("a.test", 8080, ""), accept()
	for _, host := range []string{"a.test", "c.test:8080", "C.test"} {
		client.say(request(host))
		origin.expect(request(host))
	}
	client.say(request("b.test"))
	if got := origin.rest() + client.rest(); got != "" {
		t.Errorf("%q got through", got)
	}
	s.wantRow(0, "a.test:8080 allowed listed 0", "HTTP host b.test")
	s.wantRow(1, "c.test:8080 allowed listed 0", "")
	s.wantRow(2, "b.test:8080 denied host-header 0", "a.test:8080")

	client = s.visit("a.test", 8080, request("b.test"))
	if body := client.wantReply(403, "host-header").text(); !strings.Contains(body, "sbx allow add b.test:8080") {
		t.Errorf("the body is %q", body)
	}
	client.Close()
	s.wantRow(4, "b.test:8080 denied host-header 0", "a.test:8080")
	s.visit("a.test", 8080, post+" b.test\r\n\r\n").rest()
	s.wantRow(5, "a.test:8080 denied host-header 0", "folded")
}

func TestCapturedBodiesAndOtherProtocolsAreNotHeld(t *testing.T) {
	s := newSandbox(t, "a.test")
	accept := s.manual(publicIP)
	for _, pieces := range [][]string{
		{post + "Content-Length: 9\r\n\r\n", "a", "b"},
		{inChunks, "5\r\nab", "cde\r\n"},
		{"ping", " pong"},
		{"G", "\x00"},
	} {
		client, origin := s.visit("a.test", 80, ""), accept()
		for _, piece := range pieces {
			client.say(piece)
			origin.expect(piece)
		}
	}
}

func TestOnlyAnAgreedUpgradeEndsTheChecks(t *testing.T) {
	const upgrade = post + "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	s := newSandbox(t, "a.test")
	accept := s.manual(publicIP)
	for _, test := range []struct {
		status, next string
		passes       bool
	}{
		{"101", "\x81\x02hi" + request("b.test"), true},
		{"200", "\x81\x02hi" + request("b.test"), false},
		{"200", request("a.test"), true},
		{"101", request("b.test"), false},
		{"101", foreignHTTP2, false},
	} {
		client, origin := s.visit("a.test", 80, upgrade), accept()
		origin.expect(upgrade)
		answer := "HTTP/1.1 " + test.status + " x\r\n\r\n"
		origin.say(answer)
		client.expect(answer)
		client.say(test.next)
		client.halfClose()
		if got := origin.rest(); (got == test.next) != test.passes {
			t.Errorf("%+v: the origin got %q", test, got)
		}
	}
}

func TestBulkRepliesPassUnseenOnlyWhenNothingIsAsked(t *testing.T) {
	s := newSandbox(t, "a.test")
	accept, bulk := s.manual(publicIP), noise(1<<20)
	client, origin := s.visit("a.test", 80, request("a.test")), accept()
	origin.request()
	go origin.say(bulk)
	client.expect(bulk)

	client.say("GET / HTTP/1.1\r\nHost: a.test\r\nUpgrade: other\r\n\r\n")
	origin.request()
	reply := "HTTP/1.1 101 Switching Protocols\r\n\r\n" + bulk
	go origin.say(reply)
	client.expect(reply)
	client.say("\x00another protocol")
	origin.expect("\x00another protocol")
}

func TestLongFirstLineIsNotHeld(t *testing.T) {
	s := newSandbox(t, "a.test")
	accept := s.manual(publicIP)
	client, origin := s.visit("a.test", 80, ""), accept()
	for _, piece := range []string{"GET " + strings.Repeat("x", 1<<20), "more", "\n"} {
		go client.say(piece)
		origin.expect(piece)
	}
}
