package proxy

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"sbx/allowlists"
)

func TestOnlyHostsThatNeedItAreIntercepted(t *testing.T) {
	l := newTLSRig(t, "a.test|GET secret.test other.test", greet)
	for host, signer := range map[string]*CA{"a.test": l.ours, "secret.test": l.ours, "other.test": l.theirs} {
		for _, outside := range []*peer{l.tunnel(host + ":443"), l.visit(host, 443, "")} {
			inside, err := secure(outside, host, signer)
			if err != nil {
				t.Fatalf("%s: %v", host, err)
			}
			if got := inside.ask("GET /", host).wantReply(200, "").text(); got != "hello" {
				t.Errorf("%s said %q", host, got)
			}
		}
	}
}

func TestInnerRequestsAreDecidedAndLogged(t *testing.T) {
	bothVersions(t, func(t *testing.T, connect func(*tlsRig) *http.Transport) {
		l := newTLSRig(t, "a.test|GET|/me/*", greet)
		client := connect(l)
		resp := roundTrip(t, client, "GET", "https://a.test/x/../me//%61?q=1", nil, "X-Original-Url: /you")
		if resp.text() != "hello" || (resp.ProtoMajor == 2) != client.ForceAttemptHTTP2 {
			t.Errorf("the reply is %s in %s", resp.Status, resp.Proto)
		}
		if text := roundTrip(t, client, "POST", "https://a.test/me/a", nil).text(); !strings.Contains(text, "POST /me/a is not allowed") {
			t.Errorf("the refusal is %q", text)
		}
		if seen := l.wantSeen("GET a.test/me/a?q=1"); seen.Header.Get("X-Original-Url") != "" || seen.Proto != resp.Proto {
			t.Errorf("the origin got %v in %s", seen.Header, seen.Proto)
		}
		if row := l.wantRow(1, "a.test:443 allowed listed 200", ""); row.Kind != KindHTTP || row.Path != "/me/a" || row.BytesDown != 5 {
			t.Errorf("the request's row is %+v", row)
		}
		l.wantRow(2, "a.test:443 denied request 403", "")
		l.stop()
		if row := l.row(0); !row.Outcome.Decision.Allowed() || row.Kind != KindConnect || row.BytesUp+row.BytesDown != 0 {
			t.Errorf("the tunnel's row is %+v", row)
		}
	})
}

func TestNoWayRoundARequestRule(t *testing.T) {
	ways := map[string]func(l *tlsRig, method, path string, headers ...string) *peer{
		"TLS in a tunnel": func(l *tlsRig, method, path string, headers ...string) *peer {
			return l.open("a.test").ask(method+" "+path, "a.test", headers...)
		},
		"captured TLS": func(l *tlsRig, method, path string, headers ...string) *peer {
			return must(secure(l.visit("a.test", 443, ""), "a.test", l.ours)).ask(method+" "+path, "a.test", headers...)
		},
		"plain": func(l *tlsRig, method, path string, headers ...string) *peer {
			return l.send("").ask(method+" http://a.test"+path, "x", headers...)
		},
		"plain in a tunnel": func(l *tlsRig, method, path string, headers ...string) *peer {
			return l.tunnel("a.test:80").ask(method+" "+path, "a.test", headers...)
		},
		"captured plain": func(l *tlsRig, method, path string, headers ...string) *peer {
			return l.visit("a.test", 80, "").ask(method+" "+path, "a.test", headers...)
		},
	}
	for name, way := range ways {
		t.Run(name, func(t *testing.T) {
			l := newTLSRig(t, "a.test|GET,POST|/me/* !a.test|DELETE !a.test||/me/private", greet, func(_ *tlsRig, _ *rig, s *Session) { s.Learn = true })
			if !strings.Contains(name, "TLS") {
				l.inTheClear(greet)
			}
			for _, refused := range [][]string{
				{"PUT", "/me/a"}, {"GET", "/you"}, {"GET", "/me/../you"}, {"GET", "/me/%2e%2e/you"}, {"GET", "/me/..%2fyou"},
				{"GET", "/me//private"}, {"delete", "/me/a"}, {"POST", "/me/a?_method=delete"},
				{"POST", "/me/a", "X-HTTP-Method-Override: DELETE"}, {"POST", "/me/a", "x_http_method: GET, put"},
			} {
				if resp := way(l, refused[0], refused[1], refused[2:]...).reply(); resp.StatusCode != http.StatusForbidden {
					t.Errorf("%q got %s", refused, resp.Status)
				}
			}
			way(l, "POST", "/me/./a", "X-Method-Override: GET").wantReply(200, "")
			l.wantSeen("POST a.test/me/a")
		})
	}
}

func TestPathsPassAsTheyAreWithoutRequestRules(t *testing.T) {
	l := newTLSRig(t, "secret.test", greet)
	l.open("secret.test").ask("GET /a/..%2f//b", "secret.test").wantReply(200, "")
	l.wantSeen("GET secret.test/a/..%2f//b")
}

func TestInterceptedTunnelNamesOnlyItsHost(t *testing.T) {
	l := newTLSRig(t, "a.test|GET other.test", greet)
	l.open("a.test").ask("GET /", "other.test").wantReply(403, "host-header")
	l.wantRow(1, "other.test:443 denied host-header 403", "this connection is to a.test:443")
	l.open("a.test").ask("GET https://other.test/", "a.test").wantReply(403, "host-header")
	if _, err := secure(l.tunnel("a.test:443"), "other.test", l.ours); err == nil {
		t.Error("another server name got a handshake")
	}
	l.wantRow(5, "other.test:443 denied server-name 0", "named inside a connection to a.test:443")
	l.open("a.test").ask("GET /", "A.test.:8443").wantReply(200, "")
	l.wantSeen("GET a.test/")
}

func TestWhatCannotBeReadIsRefused(t *testing.T) {
	const preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	l := newTLSRig(t, "a.test|GET", greet)
	outside := func() *peer { return l.tunnel("a.test:443") }
	inside := func() *peer { return l.open("a.test") }
	for i, test := range []struct {
		open  func() *peer
		bytes string
	}{
		{outside, "SSH-2.0-x\r\n"}, {outside, preface}, {outside, record("\x01\x00\x00\x01x")},
		{inside, "\x00\x01binary"}, {inside, preface}, {inside, record(helloFor("a.test"))},
	} {
		p := test.open()
		p.say(test.bytes)
		p.rest()
		l.wantRow(i, "a.test:443 denied uninspectable 200", "cannot read")
	}
	inside().ask("CONNECT a.test:443", "a.test").wantReply(403, "uninspectable")
	if row := l.wantRow(7, "a.test:443 denied uninspectable 403", "cannot carry another"); row.Method != http.MethodConnect {
		t.Errorf("the row is %+v", row)
	}
	if strings.Contains(l.history(), "dial") {
		t.Errorf("the proxy did %s", l.history())
	}
}

func TestWithoutACAProtectedHostsAreRefused(t *testing.T) {
	l := newTLSRig(t, "a.test|GET secret.test other.test", greet, func(_ *tlsRig, _ *rig, s *Session) { s.CA = nil })
	l.send(connect("a.test:443")).wantReply(403, "uninspectable")
	l.wantRow(0, "a.test:443 denied uninspectable 403", "certificate authority")
	l.send(connect("secret.test:443")).wantReply(403, "uninspectable")
	l.visit("a.test", 80, "").ask("GET /", "a.test").wantReply(403, "uninspectable")
	l.tunnel("other.test:443")
}

func TestOpaqueTunnelCannotNameAProtectedHost(t *testing.T) {
	for _, host := range []string{"a.test", "secret.test"} {
		l := newTLSRig(t, "a.test|GET secret.test other.test third.test", greet)
		if _, err := secure(l.tunnel("other.test:443"), host, l.theirs); err == nil {
			t.Errorf("%s was reached by its server name", host)
		}
		l.wantRow(1, host+":443 denied server-name 0", "named inside")
		must(secure(l.tunnel("other.test:443"), "third.test", l.theirs))

		l.inTheClear(greet)
		l.tunnel("other.test:80").ask("POST /", host).rest()
		l.wantRow(5, host+":80 denied host-header 0", "named inside")
		l.visit("other.test", 80, "").ask("POST /", host).wantReply(403, "host-header")
		l.tunnel("other.test:80").ask("POST /", "unlisted.test").wantReply(200, "")
		l.wantSeen("POST unlisted.test/")
		l.stop()
	}
}

func endless(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, "data: 1\n\n")
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

func TestNewRequestRuleClosesWhatIsOpen(t *testing.T) {
	l := newTLSRig(t, "a.test|GET b.test other.test", endless)
	opaque := must(secure(l.tunnel("b.test:443"), "b.test", l.theirs))
	named := must(secure(l.tunnel("other.test:443"), "b.test", l.theirs))
	stream := l.open("a.test").ask("GET /events", "a.test")
	expect(t, stream.wantReply(200, "").Body, "data: 1\n\n")

	l.allow("a.test|GET|/other b.test|GET other.test")
	opaque.rest()
	named.rest()
	stream.rest()
	l.wantRow(0, "b.test:443 allowed listed 200", "request rules now")
	l.wantRow(1, "other.test:443 allowed listed 200", "request rules")
	l.wantRow(4, "a.test:443 allowed listed 200", "GET /events is not allowed")

	idle := l.open("a.test")
	l.allow("")
	idle.rest()
}

func TestOriginsAreVerified(t *testing.T) {
	bothVersions(t, func(t *testing.T, connect func(*tlsRig) *http.Transport) {
		l := newTLSRig(t, "secret.test", greet, func(l *tlsRig, r *rig, _ *Session) {
			r.server.RootCAs = func() (*x509.CertPool, error) { return trusting(l.ours), nil }
		})
		resp := roundTrip(t, connect(l), "GET", "https://secret.test/", nil, "X-Api-Key: "+heldKey)
		if got := resp.Header.Get(reasonHeader); got != "origin-certificate" {
			t.Errorf("the reply is %s, for the reason %q", resp.Status, got)
		}
		l.wantRow(1, "secret.test:443 allowed listed 502", "cannot be verified")
		l.wantSeen()
	})
}

func TestRejectedCertificateIsInTheRow(t *testing.T) {
	l := newTLSRig(t, "a.test|GET", greet)
	if _, err := secure(l.tunnel("a.test:443"), "a.test", l.theirs); err == nil {
		t.Fatal("the client trusted an unknown authority")
	}
	l.wantRow(0, "a.test:443 allowed listed 200", "rejected sbx's certificate")
}

func TestGuardAppliesToInnerRequests(t *testing.T) {
	l := newTLSRig(t, "a.test|GET", greet)
	l.setAnswer(privateIP)
	l.open("a.test").ask("GET /", "a.test").wantReply(403, "private-address")
}

func TestApprovedTunnelIsNotAskedAboutAgain(t *testing.T) {
	var questions atomic.Int32
	l := newTLSRig(t, "a.test|GET", greet, func(_ *tlsRig, _ *rig, s *Session) {
		s.Ask = func(context.Context, allowlists.Target) (allowlists.Reason, error) {
			questions.Add(1)
			return allowlists.ReasonApproved, nil
		}
	})
	p := l.open("secret.test")
	for range 3 {
		p.ask("GET /", "secret.test").wantReply(200, "").text()
	}
	l.wantRow(3, "secret.test:443 allowed approved 200", "")
	l.open("a.test").ask("POST /", "a.test").wantReply(403, "request")
	if n := questions.Load(); n != 1 {
		t.Errorf("a person was asked %d times", n)
	}
}

func TestInterceptionThroughAParent(t *testing.T) {
	l := newTLSRig(t, "secret.test", greet, func(_ *tlsRig, r *rig, _ *Session) {
		r.server.Parent = through("http://user:" + password + "@10.0.0.1:3128")
	})
	accept := l.manual(privateIP)
	client := l.open("secret.test").ask("GET /a", "secret.test", "X-Api-Key: "+heldKey)
	parent := accept()
	parent.wantAsked("CONNECT secret.test:443")
	parent.say(established)
	origin := must(net.Dial("tcp", l.origins[publicIP].String()))
	defer origin.Close()
	go func() { _, _ = io.Copy(origin, parent) }()
	go func() { _, _ = io.Copy(parent, origin) }()

	client.wantReply(200, "")
	if h := l.wantSeen("GET secret.test/a").Header; h.Get("X-Api-Key") != realKey || h.Get("Proxy-Authorization") != "" {
		t.Errorf("the origin got %v", h)
	}
}

func TestInterceptedBodiesStreamBothWays(t *testing.T) {
	const bulk = 8 << 20
	for _, host := range []string{"a.test", "secret.test"} {
		bothVersions(t, func(t *testing.T, connect func(*tlsRig) *http.Transport) {
			l := newTLSRig(t, "a.test|POST secret.test", func(w http.ResponseWriter, r *http.Request) {
				client := http.NewResponseController(w)
				_ = client.EnableFullDuplex()
				w.Header().Set("Trailer", "X-Size")
				_, _ = io.CopyN(w, r.Body, 5)
				_ = client.Flush()
				size, _ := io.Copy(io.Discard, r.Body)
				w.Header().Set("X-Size", fmt.Sprint(size))
			})
			body, more := io.Pipe()
			resp := roundTrip(t, connect(l), "POST", "https://"+host+"/", io.MultiReader(strings.NewReader("ping\n"), body))
			expect(t, resp.Body, "ping\n")
			must(more.Write(make([]byte, bulk)))
			more.Close()
			if resp.text(); resp.Trailer.Get("X-Size") != fmt.Sprint(bulk) {
				t.Errorf("the trailer is %v", resp.Trailer)
			}
			if row := l.wantRow(1, host+":443 allowed listed 200", ""); row.BytesUp != bulk+5 {
				t.Errorf("the row has %d bytes up", row.BytesUp)
			}
		})
	}
}

func TestOriginMayAnswerBeforeTheUploadEnds(t *testing.T) {
	bothVersions(t, func(t *testing.T, connect func(*tlsRig) *http.Transport) {
		l := newTLSRig(t, "a.test|POST", func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			greet(w, r)
		})
		body, more := io.Pipe()
		defer more.Close()
		if got := roundTrip(t, connect(l), "POST", "https://a.test/", body).text(); got != "hello" {
			t.Errorf("the reply is %q", got)
		}
		l.wantRow(1, "a.test:443 allowed listed 200", "")
	})
}

func TestAnIgnoredUpgradeIsNoWayToRead(t *testing.T) {
	l := newTLSRig(t, "a.test|POST|/post a.test||/any", func(http.ResponseWriter, *http.Request) {})
	l.open("a.test").ask("GET /post", "a.test", askUpgrade).wantReply(403, "request")
	l.open("a.test").ask("GET /any", "a.test", askUpgrade).wantReply(200, "")
}

func TestWebSocketIsAWrite(t *testing.T) {
	l := newTLSRig(t, "a.test|GET|/read a.test|POST|/post a.test||/any/* !a.test|GET|/any/not", acceptWebSocket("\x81\x02hi"))
	l.open("a.test").ask("GET /read", "a.test", askUpgrade).wantReply(403, "request")
	l.open("a.test").ask("GET /any/not", "a.test", askUpgrade).wantReply(403, "request")
	for _, path := range []string{"/post", "/any/a"} {
		p := l.open("a.test").ask("GET "+path, "a.test", askUpgrade)
		p.wantReply(101, "")
		p.say("\x81\x02yo")
		p.expect("\x81\x02hi\x81\x02yo")
	}
	l.wantSeen("GET a.test/post", "GET a.test/any/a")
}

func TestDrainEndsIdleInterceptedTunnels(t *testing.T) {
	bothVersions(t, func(t *testing.T, connect func(*tlsRig) *http.Transport) {
		drain := make(chan struct{})
		l := newTLSRig(t, "a.test|GET", greet, func(_ *tlsRig, _ *rig, s *Session) { s.Drain = drain })
		roundTrip(t, connect(l), "GET", "https://a.test/", nil).text()
		close(drain)
		must(0, await(t, l.ended))
	})
}
