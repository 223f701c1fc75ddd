package proxy

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"sbx/allowlists"
)

func learning(r *rig) { r.config = func(s *Session) { s.Learn = true } }

func TestLearnPassesUnlistedHosts(t *testing.T) {
	s := newSandbox(t, "listed.test old.test,1h", learning)
	s.web(publicIP, greet)
	s.skip(2 * time.Hour)
	for i, want := range []string{"a.test:80 learned unlisted", "old.test:80 learned expired", "203.0.113.1:80 learned unlisted", "listed.test:80 allowed listed"} {
		target, _, _ := strings.Cut(want, " ")
		s.send(get(target)).wantReply(200, "").text()
		s.wantRow(i, want+" 200", "")
	}
	s.tunnel("a.test:22").Close()
	s.wantRow(4, "a.test:22 learned unlisted 200", "")

	client := s.visit("b.test", 80, request("c.test"))
	client.wantReply(200, "").text()
	client.Close()
	s.wantRow(5, "b.test:80 learned unlisted 0", "")
	s.wantRow(6, "c.test:80 learned unlisted 0", "")

	accept := s.manual(publicIP)
	s.tunnel("listed.test:443").say(record(helloFor("d.test")))
	accept().expect(record(helloFor("d.test")))
	s.wantRow(8, "d.test:443 learned unlisted 0", "")
}

func TestUnlistedLookUpsGoNowhere(t *testing.T) {
	for _, mode := range []func(*rig){learning, newPerson().attend} {
		s := newSandbox(t, "!b.test", mode)
		if ip := s.fakeIP("a.test"); ip.String() != "198.18.0.2" {
			t.Errorf("a.test is %s", ip)
		}
		if reply := s.ask("udp", "b.test", dns.TypeA); reply.Rcode != dns.RcodeNameError {
			t.Errorf("a denied name got %v", reply)
		}
		s.wantHistory("begin b.test")
	}
}

func TestLearnKeepsDeniesAndTheGuard(t *testing.T) {
	bothKinds(t, func(t *testing.T, request func(string) string) {
		r := newRig(t, "!b.test !203.0.113.2 10.0.0.1 listed.test", learning)
		r.web(privateIP, greet)
		r.answers["listed.test"] = []netip.Addr{privateIP}
		r.send(request("b.test:80")).wantReply(403, "denied")
		r.send(request("203.0.113.2:80")).wantReply(403, "denied")
		for _, target := range []string{"10.0.0.2", "127.0.0.1", "[::1]", "[64:ff9b::a00:2]", "localhost", "198.18.0.9", ownIP.String()} {
			r.send(request(target+":80")).wantReply(403, "private-address")
		}
		for ip, reason := range map[netip.Addr]string{privateIP: "private-address", ownIP: "private-address", otherIP: "denied"} {
			r.setAnswer(ip)
			r.skip(nameLifetime)
			r.send(request("a.test:80")).wantReply(403, reason)
		}
		if strings.Contains(r.history(), "dial") {
			t.Errorf("the proxy did %s", r.history())
		}
		r.send(request("listed.test:80")).wantReply(200, "") // the address rule is for listed names
	})
}

func TestPrivateServerLendsNoLearnedName(t *testing.T) {
	s := newSandbox(t, "a.test,private c.test", learning)
	s.setAnswer(privateIP)
	s.web(privateIP, greet)
	s.visit("a.test", 80, request("c.test")).wantReply(200, "")
	s.visit("a.test", 80, request("b.test")).wantReply(403, "host-header")
}

func TestLearnBehindAParent(t *testing.T) {
	s, accept := behindParent(t, "", learning)
	s.answers["mixed.test"], s.answers["unknown.test"] = []netip.Addr{publicIP, privateIP}, nil
	for _, request := range []func(string) string{connect, get} {
		s.send(request("mixed.test:80")).wantReply(403, "private-address")
		s.send(request("10.0.0.2:80")).wantReply(403, "private-address")
		if body := s.send(request("unknown.test:80")).wantReply(502, "lookup-failed").text(); !strings.Contains(body, "sbx allow add") {
			t.Errorf("the body is %q", body)
		}
	}
	if strings.Contains(s.history(), "dial") {
		t.Errorf("the proxy did %s", s.history())
	}
	s.send(connect("a.test:443"))
	accept().wantAsked("CONNECT a.test:443")
}

func TestAnApprovedTransferEndsWithTheRuleThatTookOver(t *testing.T) {
	p := newPerson()
	r := newRig(t, "b.test", p.attend)
	r.origin(publicIP, echo)
	p.willSay(allowlists.ReasonApproved)
	client, bystander := r.tunnel("a.test:443"), r.tunnel("b.test:443")
	r.setRules("a.test")
	bystander.rest() // so there has been a recheck
	r.setRules("b.test")
	client.rest()
	r.wantRow(0, "a.test:443 allowed approved 200", "(unlisted)")
}

func TestRecheckKeepsWaivedTransfersUntilADeny(t *testing.T) {
	p := newPerson()
	for mode, adjust := range map[string]func(*rig){"learned unlisted": learning, "allowed approved": p.attend} {
		r := newRig(t, "b.test", adjust)
		r.origin(publicIP, echo)
		p.willSay(allowlists.ReasonApproved)
		client, bystander := r.tunnel("a.test:443"), r.tunnel("b.test:443")
		r.setRules("!b.test")
		bystander.rest() // so there has been a recheck
		client.say("still here")
		client.expect("still here")
		r.setRules("!a.test")
		client.rest()
		r.wantRow(0, "a.test:443 "+mode+" 200", "(denied)")
	}
}

// A person is at the other end of Session.Ask.
type person struct {
	asked   chan string
	answers chan allowlists.Reason
}

func newPerson() person { return person{make(chan string, 16), make(chan allowlists.Reason, 16)} }

func (p person) willSay(answer allowlists.Reason) { p.answers <- answer }

func (p person) attend(r *rig) {
	r.config = func(s *Session) {
		s.Ask = func(ctx context.Context, target allowlists.Target) (allowlists.Reason, error) {
			p.asked <- target.String()
			select {
			case answer := <-p.answers:
				if answer == allowlists.ReasonAskFailed {
					return answer, errors.New("disk full")
				}
				return answer, nil
			case <-ctx.Done():
				return allowlists.ReasonWithdrawn, nil
			}
		}
	}
}

func (p person) wantAsked(t *testing.T, want string) {
	t.Helper()
	if got := await(t, p.asked); got != want {
		t.Errorf("asked about %s, want %s", got, want)
	}
}

func TestAskHoldsUntilTheAnswer(t *testing.T) {
	bothKinds(t, func(t *testing.T, request func(string) string) {
		p := newPerson()
		r := newRig(t, "", p.attend)
		r.web(publicIP, greet)
		client := r.send(request("a.test:80"))
		p.wantAsked(t, "a.test:80")
		r.wantHistory("")
		p.willSay(allowlists.ReasonApproved)
		client.wantReply(200, "")
		r.wantHistory("begin a.test:80, resolve a.test, dial 203.0.113.1:80")

		for i, answer := range []allowlists.Reason{allowlists.ReasonRefused, allowlists.ReasonTimedOut, allowlists.ReasonTooManyQuestions} {
			p.willSay(answer)
			if body := r.send(request("a.test:80")).wantReply(403, string(answer)).text(); !strings.Contains(body, "sbx ask approve") {
				t.Errorf("the body is %q", body)
			}
			r.wantRow(1+i, "a.test:80 denied "+string(answer)+" 403", "")
		}
		p.willSay(allowlists.ReasonAskFailed)
		r.send(request("a.test:80")).wantReply(403, "ask-failed")
		r.wantRow(4, "a.test:80 denied ask-failed 403", "disk full")
	})
}

func TestAskKeepsDeniesAndTheGuard(t *testing.T) {
	p := newPerson()
	r := newRig(t, "!b.test", p.attend)
	r.send(connect("b.test:443")).wantReply(403, "denied")
	for _, target := range []string{"10.0.0.1", "localhost", "[::1]", ownIP.String()} {
		r.send(connect(target+":443")).wantReply(403, "private-address")
	}
	r.setAnswer(privateIP)
	client := r.send(connect("a.test:443"))
	p.wantAsked(t, "a.test:443") // and about nothing before
	p.willSay(allowlists.ReasonApproved)
	client.wantReply(403, "private-address")

	client = r.send(connect("c.test:443"))
	p.wantAsked(t, "c.test:443")
	r.setRules("!c.test")
	p.willSay(allowlists.ReasonApproved)
	client.wantReply(403, "denied")
	if strings.Contains(r.history(), "dial") {
		t.Errorf("the proxy did %s", r.history())
	}
}

func TestLeavingWithdraws(t *testing.T) {
	p := newPerson()
	s := newSandbox(t, "", p.attend)
	for i, open := range []func() *peer{
		func() *peer { return s.send(connect("a.test:80")) },
		func() *peer { return s.send(get("a.test")) },
		func() *peer { return s.visit("a.test", 80, request("a.test")) }, // its bytes stay unread
	} {
		client := open()
		p.wantAsked(t, "a.test:80")
		client.Close()
		if got := s.row(i).Outcome.Decision.Reason; got != allowlists.ReasonWithdrawn {
			t.Errorf("row %d has the reason %q", i, got)
		}
	}
	s.visit("a.test", 22, "")
	p.wantAsked(t, "a.test:22")
	s.stop()
	s.wantRow(3, "a.test:22 denied withdrawn 0", "")
}

func TestInnerNamesAreAskedAboutOnce(t *testing.T) {
	p := newPerson()
	s := newSandbox(t, "a.test", p.attend)
	s.web(publicIP, greet)
	client := s.visit("a.test", 80, request("b.test"))
	p.wantAsked(t, "b.test:80")
	p.willSay(allowlists.ReasonApproved)
	client.wantReply(200, "").text()
	client.say(request("b.test"))
	client.wantReply(200, "").text()
	s.wantRow(1, "b.test:80 allowed approved 0", "")

	p.willSay(allowlists.ReasonRefused)
	s.visit("a.test", 80, request("c.test")).wantReply(403, "host-header")
	p.wantAsked(t, "c.test:80")
}

func TestCapturedHTTPBehindAParentIsAskedAboutOnce(t *testing.T) {
	p := newPerson()
	s, accept := behindParent(t, "", p.attend)
	p.willSay(allowlists.ReasonApproved)
	s.visit("a.test", 80, request("a.test"))
	accept().wantAsked("GET http://a.test/")
}
