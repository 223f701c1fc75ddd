package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"sbx/internal/hint"
)

func TestRowComesBeforeLookUpAndDial(t *testing.T) {
	bothKinds(t, func(t *testing.T, request func(string) string) {
		r := newRig(t, "a.test")
		r.web(publicIP, greet)
		r.send(request("A.Test.:80")).wantReply(200, "")
		r.wantHistory("begin a.test:80, resolve a.test, dial 203.0.113.1:80")
	})
}

func TestRefusal(t *testing.T) {
	bothKinds(t, func(t *testing.T, request func(string) string) {
		for _, test := range []struct{ rules, target, logged, reason, advice string }{
			{"", "a.test:80", "a.test:80", "unlisted", "sbx allow add a.test\n"},
			{"a.test", "a.test:22", "a.test:22", "unlisted", "sbx allow add a.test:22\n"},
			{"a.test", "www.a.test:80", "www.a.test:80", "unlisted", `"a.test" is allowed, but`},
			{"a.test", "203.0.113.1:80", "203.0.113.1:80", "unlisted", "sbx allow add 203.0.113.1\n"},
			{"", "pypi.org:80", "pypi.org:80", "unlisted", `the preset "pypi"`},
			{"*.a.test !x.a.test", "X.A.Test.:80", "x.a.test:80", "denied", "deny rule"},
			{"a.test,1h", "a.test:80", "a.test:80", "expired", "sbx allow add a.test\n"},
		} {
			r := newRig(t, test.rules)
			r.skip(2 * time.Hour)
			client := r.send(request(test.target))
			if body := client.wantReply(403, test.reason).text(); !strings.Contains(body, test.advice) {
				t.Errorf("the body is %q, want %q in it", body, test.advice)
			}
			r.wantRow(0, test.logged+" denied "+test.reason+" 403", "")
			r.wantHistory("begin " + test.logged)
		}
	})
}

func TestAdviceNamesTheList(t *testing.T) {
	r := newRig(t, "")
	r.serve(Session{Rules: r.rules.Load, Log: r, Advise: r.adviseFor("nightly")})
	if body := r.send(get("a.test")).reply().text(); !strings.Contains(body, "sbx allow add a.test --list nightly") {
		t.Errorf("the body is %q", body)
	}
}

func TestFailsClosed(t *testing.T) {
	bothKinds(t, func(t *testing.T, request func(string) string) {
		r := newRig(t, "a.test", func(r *rig) { r.logErr = hint.With(errors.New("disk is full"), "free some space") })
		r.web(publicIP, greet)
		body := r.send(request("a.test:80")).wantReply(503, "log-failed").text()
		if !strings.Contains(body, "disk is full") || !strings.Contains(body, "free some space") {
			t.Errorf("the body is %q", body)
		}
		r.serve(Session{Rules: r.rules.Load})
		r.send(request("a.test:80")).wantReply(503, "log-failed")
		r.wantHistory("")

		r.mu.Lock()
		r.logErr = nil
		r.mu.Unlock()
		r.serve(Session{Log: r})
		r.send(request("a.test:80")).wantReply(403, "unlisted")
		r.serve(r.session())
		r.send(request("a.test:80")).wantReply(200, "")
	})
}

func TestBadRequestsDisturbNothing(t *testing.T) {
	r := newRig(t, "a.test:* 127.0.0.1:*")
	r.origin(publicIP, echo)
	bystander := r.tunnel("a.test:443")
	before := r.history()

	bad := []string{
		connect("a.test"), connect("/x"), connect("a.test:443/x"), connect("a.test:443?x"),
		"CONNECT a.test:443 HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi",
		"GET /x HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET //a.test/x HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"OPTIONS * HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET ftp://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET http:a.test HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET http:///x HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\nno colon\r\n\r\n",
		"POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
		"\x16\x03\x01\x00\x01\x01\r\n\r\n",
	}
	for _, target := range []string{
		":443", "a.test:0443", "a.test:99999", "a.test:0", "a.test:", "a\x00.test:80", "a .test:80", "a..test:80",
		"%61.test:80", "%c3%a9.test:80", "b.test@a.test:80", "a.test#.b.test:80", `a.test\.b.test:80`, "[::1%25lo]:80",
		"127.1:80", "0x7f.0.0.1:80", "2130706433:80", "0177.0.0.1:80", strings.Repeat("a", 2000) + ".test:80",
	} {
		bad = append(bad, connect(target), get(target))
	}
	for _, raw := range bad {
		if status := r.send(raw).reply().StatusCode; status != 400 {
			t.Errorf("%.80q got %d", raw, status)
		}
	}
	r.send("GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\nX: "+strings.Repeat("x", 2*maxHeaderBytes)+"\r\n\r\n").wantReply(431, "")

	r.wantHistory(before)
	bystander.say("still here")
	bystander.expect("still here")
}

func TestSlowHeadersTimeOutAndTunnelsDoNot(t *testing.T) {
	r := newRig(t, "a.test", func(r *rig) {
		r.server.ClientTimeout, r.server.DialTimeout = 300*time.Millisecond, 300*time.Millisecond
	})
	r.origin(publicIP, echo)
	quiet := r.tunnel("a.test:443")
	r.skip(24 * time.Hour)
	r.send("CONNECT a.test:443 HTTP/1.1\r\n").rest() // by now both time-outs have passed for the tunnel too
	quiet.say("awake")
	quiet.expect("awake")
}

func TestAddressGuard(t *testing.T) {
	loopback := netip.MustParseAddr("127.0.0.1")
	bothKinds(t, func(t *testing.T, request func(string) string) {
		for _, test := range []struct {
			rules  string
			answer netip.Addr
			reason string
		}{
			{"a.test", loopback, "private-address"},
			{"a.test", netip.AddrFrom16(loopback.As16()), "private-address"},
			{"a.test", privateIP, "private-address"},
			{"a.test", ownIP, "private-address"},
			{"a.test", netip.MustParseAddr("64:ff9b::" + ownIP.String()), "private-address"},
			{"a.test !203.0.113.0/24", publicIP, "denied"},
			{"a.test", publicIP, ""},
			{"a.test,private", privateIP, ""},
			{"a.test 10.0.0.0/8", privateIP, ""},
		} {
			r := newRig(t, test.rules)
			r.setAnswer(test.answer)
			r.web(test.answer.Unmap(), greet)
			client := r.send(request("a.test:80"))
			if test.reason == "" {
				client.wantReply(200, "")
				continue
			}
			body := client.wantReply(403, test.reason).text()
			if test.reason == "private-address" && !strings.Contains(body, "sbx allow add a.test --private") {
				t.Errorf("the body is %q", body)
			}
			if got := r.wantRow(0, "a.test:80 denied "+test.reason+" 403", "").Address; got != test.answer.Unmap() {
				t.Errorf("the row's address is %v, want %v", got, test.answer)
			}
			r.wantHistory("begin a.test:80, resolve a.test")
		}
	})
}

func TestOnlyCheckedAnswersAreDialled(t *testing.T) {
	r := newRig(t, "a.test")
	r.setAnswer(privateIP, publicIP, ownIP)
	r.web(privateIP, greet)
	r.send(connect("a.test:80")).wantReply(502, "dial-failed")
	r.wantHistory("begin a.test:80, resolve a.test, dial 203.0.113.1:80")
}

// hang is a resolver or a dialer that never answers.
func hang[In, Out any](ctx context.Context, _ In) (Out, error) { //nolint:unparam // the signature is theirs
	<-ctx.Done()
	return *new(Out), ctx.Err()
}

func TestFailuresDiffer(t *testing.T) {
	bothKinds(t, func(t *testing.T, request func(string) string) {
		for _, test := range []struct {
			status      int
			reason, err string
			adjust      func(*Server)
		}{
			{502, "lookup-failed", "cannot resolve a.test: lookup a.test: no such host", func(s *Server) {
				s.Resolve = func(_ context.Context, host string) ([]netip.Addr, error) {
					return nil, &net.DNSError{Err: "no such host", Name: host}
				}
			}},
			{502, "lookup-failed", "has no address", func(s *Server) {
				s.Resolve = func(context.Context, string) ([]netip.Addr, error) { return nil, nil }
			}},
			{502, "lookup-failed", "this host's addresses", func(s *Server) {
				s.OwnAddresses = func() ([]netip.Addr, error) { return nil, errors.New("no netlink") }
			}},
			{504, "lookup-timeout", "cannot resolve a.test", func(s *Server) {
				s.Resolve, s.DialTimeout = hang[string, []netip.Addr], 20*time.Millisecond
			}},
			{502, "dial-failed", "cannot connect to a.test:80: connect: connection refused", func(*Server) {}},
			{504, "dial-timeout", "cannot connect to a.test:80", func(s *Server) {
				s.Dial, s.DialTimeout = hang[netip.AddrPort, net.Conn], 200*time.Millisecond
			}},
		} {
			r := newRig(t, "a.test", func(r *rig) { test.adjust(r.server) })
			if body := r.send(request("a.test:80")).wantReply(test.status, test.reason).text(); !strings.Contains(body, test.err) {
				t.Errorf("the body is %q, want %q in it", body, test.err)
			}
			r.wantRow(0, fmt.Sprint("a.test:80 allowed listed ", test.status), test.err)
		}
	})
}
