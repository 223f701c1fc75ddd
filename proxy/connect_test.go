package proxy

import (
	"net/http"
	"strings"
	"testing"
)

func TestConnectInPiecesOrAfterARequest(t *testing.T) {
	r := newRig(t, "a.test")
	r.origin(publicIP, func(p *peer) {
		if first, _ := p.in.Peek(1); string(first) == "G" {
			p.request()
			p.say("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
		} else {
			echo(p)
		}
	})
	early := noise(10_000)
	long := r.send("CONNECT a.test:443 HTTP/1.1\r\nPad: " + strings.Repeat("x", 4096) + "\r\n\r\n" + early)
	long.expect(established + early)

	second := r.send(get("a.test") + connect("a.test:443") + early)
	second.wantReply(http.StatusNoContent, "")
	second.expect(established + early)
}
