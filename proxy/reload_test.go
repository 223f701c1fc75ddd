package proxy

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"
)

func TestNextRequestSeesNewRules(t *testing.T) {
	r := newRig(t, "")
	r.web(publicIP, greet)
	r.send(get("a.test")).wantReply(403, "unlisted")
	r.setRules("a.test")
	client := r.send(get("a.test"))
	client.wantReply(200, "").text()
	r.setRules("")
	client.say(get("a.test")) // both of its connections are still open
	client.wantReply(403, "unlisted")
}

func TestLosingTheRuleClosesWhatIsOpen(t *testing.T) {
	openers := map[string]func(r *rig, accept func() *peer) (client, origin *peer){
		"200": func(r *rig, accept func() *peer) (client, origin *peer) { return r.tunnel("a.test:80"), accept() },
		"101": openWebSocket,
		"206": func(r *rig, accept func() *peer) (client, origin *peer) {
			client, origin = r.send(get("a.test")), accept()
			origin.request()
			origin.say("HTTP/1.1 206 Partial Content\r\nTransfer-Encoding: chunked\r\n\r\n")
			client.wantReply(206, "")
			return client, origin
		},
	}
	for name, test := range map[string]struct {
		change func(*rig)
		why    string
	}{
		"removed":        {func(r *rig) { r.setRules("b.test") }, "a.test:80 is not allowed (unlisted)"},
		"denied":         {func(r *rig) { r.setRules("a.test,private b.test !a.test") }, "(denied)"},
		"expired":        {func(r *rig) { r.skip(2 * time.Hour) }, "(expired)"},
		"address denied": {func(r *rig) { r.setRules("a.test,private b.test !10.0.0.1") }, "at 10.0.0.1 (denied)"},
		"not private":    {func(r *rig) { r.setRules("a.test b.test") }, "at 10.0.0.1 (private-address)"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "a.test,private,1h b.test")
			r.setAnswer(privateIP)
			r.origin(publicIP, echo)
			bystander, accept := r.tunnel("b.test:443"), r.manual(privateIP)
			var statuses []string
			var ends []*peer
			for status, open := range openers {
				client, origin := open(r, accept)
				statuses, ends = append(statuses, status), append(ends, client, origin)
			}

			test.change(r)
			for _, end := range ends {
				if got := end.rest(); got != "" {
					t.Errorf("%q arrived, as if it had ended well", got)
				}
			}
			for i, status := range statuses {
				r.wantRow(1+i, "a.test:80 allowed listed "+status, test.why)
			}
			bystander.say("still here")
			bystander.expect("still here")
		})
	}
}

// clog writes to p until every buffer on the way is full.
func clog(p *peer) {
	chunk := make([]byte, 1<<20)
	for range 256 {
		must(0, p.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		if _, err := p.Write(chunk); err != nil {
			return
		}
	}
	p.t.Fatal("the proxy buffers without bound")
}

func TestStalledClientCannotHoldAConnectionOpen(t *testing.T) {
	r := newRig(t, "a.test")
	accept := r.manual(publicIP)
	r.tunnel("a.test:80")
	clog(accept())

	r.send(get("a.test"))
	download := accept()
	download.request()
	download.say("HTTP/1.1 200 OK\r\n\r\n")
	clog(download)

	uploader := r.send("PUT http://a.test/ HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n")
	expect(t, accept().request().Body, "x")

	r.setRules("")
	uploader.wantReply(403, "unlisted")
	for i, status := range []string{"200", "200", "403"} {
		r.wantRow(i, "a.test:80 allowed listed "+status, "(unlisted)")
	}
}

func TestLosingTheRuleEndsADial(t *testing.T) {
	bothKinds(t, func(t *testing.T, request func(string) string) {
		for rules, reason := range map[string]string{"": "unlisted", "a.test !203.0.113.1": "denied"} {
			r := newRig(t, "a.test", func(r *rig) {
				r.server.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
					r.setRules(rules)
					return hang[netip.AddrPort, net.Conn](ctx, addr)
				}
			})
			r.send(request("a.test:80")).wantReply(403, reason)
			r.wantRow(0, "a.test:80 denied "+reason+" 403", "")
		}
	})
}

func TestRuleLostAsTheDialCompletesSendsNothing(t *testing.T) {
	bothKinds(t, func(t *testing.T, request func(string) string) {
		r := newRig(t, "a.test", func(r *rig) {
			r.server.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
				defer r.setRules("")
				return r.dial(ctx, addr)
			}
		})
		accept := r.manual(publicIP)
		r.send(request("a.test:80")+"early").wantReply(403, "unlisted")
		if got := accept().rest(); got != "" {
			t.Errorf("the origin got %q", got)
		}
	})
}

func TestPooledConnectionMeetsTheGuardAgain(t *testing.T) {
	r := newRig(t, "a.test,private")
	r.setAnswer(privateIP)
	accept := r.manual(privateIP)
	client, origin := r.send(get("a.test")), accept()
	for i := range 2 { // the second shows that the connection is reused
		origin.request()
		origin.say("HTTP/1.1 204 No Content\r\n\r\n")
		client.wantReply(204, "")
		if i == 1 {
			r.setRules("a.test")
		}
		client.say(get("a.test"))
	}
	client.wantReply(403, "private-address")
	r.wantRow(2, "a.test:80 denied private-address 403", "")
	if got := origin.rest(); got != "" {
		t.Errorf("the origin got %q", got)
	}
}

func TestSessionsShareNoConnectionOrVerdict(t *testing.T) {
	r := newRig(t, "a.test,private")
	r.setAnswer(privateIP)
	r.web(privateIP, greet)
	r.send(get("a.test")).wantReply(200, "").text()
	r.serve(r.session())
	r.send(get("a.test")).wantReply(200, "").text()
	if dials := strings.Count(r.history(), "dial"); dials != 2 {
		t.Errorf("two sessions made %d connections", dials)
	}

	strict := &rig{t: t}
	strict.setRules("a.test")
	r.serve(strict.session())
	r.send(get("a.test")).wantReply(403, "private-address")
}
