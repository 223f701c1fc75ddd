package proxy

import (
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"
)

// Where the proxy does not leave something to goproxy, a test holds the reason:
//
//	proxy variables, hop-by-hop headers, Content-Length  TestMessagesPassUnchangedButForOneHopHeaders
//	unverified certificates                              TestOriginsAreVerified
//	a CONNECT that skips the handlers                    TestRefusal, TestWhatCannotBeReadIsRefused
//	a client's half-close                                TestPlainHalfCloseKeepsTheReply, TestEarlyBytesAndEarlyHalfClose
//	a pooled connection that skips the dialer            TestPooledConnectionMeetsTheGuardAgain
//	a 500 that quotes the origin                         TestLogHoldsNoQueryHeaderOrBody
//	bodies that are not flushed                          TestResponsesArriveAsSentHeadersFirst
//	a cut body that looks complete                       TestCutResponseDoesNotLookComplete
//	trailers that are added to the header                TestTrailerDoesNotRepeatAHeaderOfItsName
//	a WebSocket's close                                  TestWebSocketPassesEitherClose

// openExchange sends raw to an allowed origin, and returns what arrived there.
func openExchange(t *testing.T, raw string) (r *rig, client, origin *peer, seen *http.Request) {
	r = newRig(t, "a.test:*")
	accept := r.manual(publicIP)
	client, origin = r.send(raw), accept()
	return r, client, origin, origin.request()
}

func TestMessagesPassUnchangedButForOneHopHeaders(t *testing.T) {
	t.Setenv("HTTP_PROXY", "http://127.0.0.1:1") // must be ignored
	r, client, origin, seen := openExchange(t, "POST http://A.Test.:8080/a%2Fb|c?key=secret HTTP/1.1\r\n"+
		"Host: b.test\r\nConnection: X-Hop, Upgrade\r\nX-Hop: 1\r\nUpgrade: h2c\r\nKeep-Alive: 5\r\nTE: gzip\r\n"+
		"Proxy-Authorization: Basic x\r\nProxy-Connection: keep-alive\r\nAccept-Encoding: br\r\nContent-Length: 4\r\n\r\nping")
	if seen.Host != "a.test:8080" || seen.RequestURI != "/a%2Fb|c?key=secret" {
		t.Errorf("the origin saw %s %s", seen.Host, seen.RequestURI)
	}
	if want := (http.Header{"Accept-Encoding": {"br"}, "Content-Length": {"4"}}); !reflect.DeepEqual(seen.Header, want) {
		t.Errorf("the origin saw %v", seen.Header)
	}
	expect(t, seen.Body, "ping")

	origin.say("HTTP/1.1 200 OK\r\nDate: now\r\nConnection: X-Hop\r\nX-Hop: 1\r\nKeep-Alive: 5\r\nProxy-Authenticate: x\r\n" +
		"Content-Encoding: gzip\r\nContent-Length: 6\r\n\r\n<html>")
	resp := client.reply()
	want := http.Header{"Date": {"now"}, "Content-Encoding": {"gzip"}, "Content-Length": {"6"}}
	if body := resp.text(); !reflect.DeepEqual(resp.Header, want) || body != "<html>" {
		t.Errorf("the client got %v and %q", resp.Header, body)
	}
	row := r.wantRow(0, "a.test:8080 allowed listed 200", "")
	if row.Kind != KindHTTP || row.Method != http.MethodPost || row.Path != "/a%2Fb|c" || row.BytesUp != 4 || row.BytesDown != 6 || row.Address != publicIP {
		t.Errorf("the row is %+v", row)
	}
}

func TestRequestLine(t *testing.T) {
	for url, want := range map[string]string{
		"a.test": "/", "a.test?x=/y": "/?x=/y", "a.test:80/x?": "/x?", "a.test//b.test/x": "//b.test/x",
	} {
		_, _, _, seen := openExchange(t, get(url))
		if seen.Host != "a.test" || seen.RequestURI != want || len(seen.Header) > 0 {
			t.Errorf("for %s the origin saw %s %s %v", url, seen.Host, seen.RequestURI, seen.Header)
		}
	}
}

func TestHeadKeepsItsLength(t *testing.T) {
	r, client, origin, _ := openExchange(t, "HEAD http://a.test/ HTTP/1.1\r\nHost: x\r\n\r\n")
	origin.say("HTTP/1.1 200 OK\r\nContent-Length: 42\r\n\r\n")
	if length := client.reply().ContentLength; length != 42 {
		t.Errorf("the length is %d", length)
	}
	r.wantRow(0, "a.test:80 allowed listed 200", "")
}

func TestHTTPSURLIsNoWayRound(t *testing.T) {
	r := newRig(t, "a.test")
	r.send("GET https://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n").wantReply(403, "unlisted")
	r.send("GET HTTPS://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n").wantReply(400, "bad-request")
	r.wantRow(1, "a.test:443 allowed listed 400", "https URL")
	r.wantHistory("begin b.test:443, begin a.test:443")
}

func TestRedirectIsNotFollowed(t *testing.T) {
	r := newRig(t, "a.test")
	r.web(publicIP, http.RedirectHandler("http://b.test/", http.StatusFound).ServeHTTP)
	location := r.send(get("a.test")).wantReply(302, "").Header.Get("Location")
	r.send(get(strings.TrimPrefix(location, "http://"))).wantReply(403, "unlisted")
	r.wantRow(0, "a.test:80 allowed listed 302", "")
	r.wantRow(1, "b.test:80 denied unlisted 403", "")
}

func TestOriginCannotForgeARefusal(t *testing.T) {
	for _, announced := range []string{"", "Trailer: X-Sbx-Reason, X-Sum\r\n"} {
		r, client, origin, _ := openExchange(t, get("a.test"))
		origin.say("HTTP/1.1 403 Forbidden\r\nx-sbx-reason: denied\r\nX-Sbx-Reason : denied\r\n" + announced +
			"Transfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\nX-Sbx-Reason: denied\r\nX-Sum: 1\r\n\r\n")
		resp := client.wantReply(403, "")
		resp.text()
		if all := fmt.Sprint(resp.Header, resp.Trailer); strings.Contains(all, "Sbx") || resp.Trailer.Get("X-Sum") != "1" {
			t.Errorf("the client got %s", all)
		}
		r.wantRow(0, "a.test:80 allowed listed 403", "")
	}
}

func TestTrailerDoesNotRepeatAHeaderOfItsName(t *testing.T) {
	_, client, origin, _ := openExchange(t, get("a.test"))
	origin.say("HTTP/1.1 200 OK\r\nServer-Timing: early\r\nTrailer: Server-Timing\r\nTransfer-Encoding: chunked\r\n\r\n" +
		"2\r\nhi\r\n0\r\nServer-Timing: late\r\n\r\n")
	resp := client.reply()
	resp.text()
	if got := fmt.Sprint(resp.Header["Server-Timing"], resp.Trailer["Server-Timing"]); got != "[early] [late]" {
		t.Errorf("the header and the trailer have %s", got)
	}
}

func TestLogHoldsNoQueryHeaderOrBody(t *testing.T) {
	const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	for answer, status := range map[string]int{
		"":                                  502,
		"secret\r\n\r\n":                    502,
		"HTTP/1.1 200 OK\r\nsecret\r\n\r\n": 502,
		"HTTP/1.1 099 secret\r\n\r\n":       502,
		switched:                            502, // nobody asked for it
		chunked + "1\r\nx\r\n0\r\nsecret\r\n\r\n": 200,
	} {
		r, client, origin, _ := openExchange(t, "GET http://a.test/x#secret?secret HTTP/1.1\r\nHost: x\r\nCookie: secret\r\n\r\n")
		origin.say(answer)
		origin.Close()
		client.wantReply(status, map[int]string{502: "origin-failed"}[status])
		if row := r.row(0); row.Err == nil || strings.Contains(fmt.Sprint(row.Request, row.Err), "secret") {
			t.Errorf("after %q the row is %v, with the error %v", answer, row.Request, row.Err)
		}
	}
}

func TestLoggedTextIsBoundedAndPrintable(t *testing.T) {
	r := newRig(t, "")
	r.send(strings.Repeat("M", 5000)+" http://a.test/\x9b"+strings.Repeat("é", 5000)+" HTTP/1.1\r\nHost: x\r\n\r\n").wantReply(403, "unlisted")
	if row := r.row(0); len(row.Method) != maxLoggedMethod || len(row.Path) > maxLoggedPath || !strings.HasPrefix(row.Path, `/\x9bé`) {
		t.Errorf("the row has %q %q", row.Method, row.Path)
	}
}

func TestResponsesArriveAsSentHeadersFirst(t *testing.T) {
	for header, frame := range map[string]string{
		"Content-Type: text/event-stream\r\nTransfer-Encoding: chunked":    "3\r\n%s\r\n",
		"Content-Type: application/x-ndjson\r\nTransfer-Encoding: chunked": "3\r\n%s\r\n",
		"Content-Length: 1000": "%s",
		"Connection: close":    "%s",
	} {
		_, client, origin, _ := openExchange(t, get("a.test"))
		origin.say("HTTP/1.1 200 OK\r\n" + header + "\r\n\r\n")
		resp := client.reply()
		for range 3 {
			origin.say(fmt.Sprintf(frame, "{}\n"))
			expect(t, resp.Body, "{}\n")
		}
	}
}

const chunkedPost = "POST http://a.test/ HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"

func TestBodiesStreamBothWaysAtOnce(t *testing.T) {
	r, client, origin, seen := openExchange(t, chunkedPost)
	origin.say("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
	resp := client.reply()
	for range 3 {
		client.say("4\r\nping\r\n")
		expect(t, seen.Body, "ping")
		origin.say("4\r\npong\r\n")
		expect(t, resp.Body, "pong")
	}
	client.say("0\r\n\r\n")
	must(io.ReadAll(seen.Body))
	origin.say("0\r\n\r\n")
	resp.text()
	r.wantRow(0, "a.test:80 allowed listed 200", "")
}

func TestExpectContinue(t *testing.T) {
	_, client, origin, seen := openExchange(t, "PUT http://a.test/ HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
	origin.say("HTTP/1.1 100 Continue\r\n\r\n")
	client.wantReply(100, "")
	client.say("hi")
	expect(t, seen.Body, "hi")
}

func TestUnreadBodyIsNotTakenForARequest(t *testing.T) {
	r, client, origin, _ := openExchange(t, chunkedPost)
	origin.say("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
	client.wantReply(413, "")
	client.say(get("b.test"))
	if got := client.rest(); got != "" {
		t.Errorf("the client got %q", got)
	}
	r.wantHistory("begin a.test:80, resolve a.test, dial 203.0.113.1:80")
}

func TestRefusalReachesAClientThatSendsFirst(t *testing.T) {
	const size = 16 << 20
	client := newRig(t, "").send(fmt.Sprintf("PUT http://a.test/ HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n", size))
	if _, err := client.Write(make([]byte, size)); err != nil {
		t.Error(err)
	}
	client.wantReply(403, "unlisted")
}

func TestMalformedBodyIs400(t *testing.T) {
	r, client, _, _ := openExchange(t, chunkedPost)
	client.say("secret\r\n")
	client.wantReply(400, "bad-request")
	r.wantRow(0, "a.test:80 allowed listed 400", errBadBody.Error())
}

func TestCutResponseDoesNotLookComplete(t *testing.T) {
	for _, start := range []string{"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", "Content-Length: 8\r\n\r\nhalf"} {
		r, client, origin, _ := openExchange(t, get("a.test"))
		origin.say("HTTP/1.1 200 OK\r\n" + start)
		origin.Close()
		if got, err := io.ReadAll(client.reply().Body); string(got) != "half" || err == nil {
			t.Errorf("the client read %q, with the error %v", got, err)
		}
		r.wantRow(0, "a.test:80 allowed listed 200", "cut short")
	}
}

func TestCutResponseResetsAClientOfHTTP10(t *testing.T) {
	_, client, origin, _ := openExchange(t, "GET http://a.test/ HTTP/1.0\r\n\r\n")
	origin.say("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
	expect(t, client.reply().Body, "half")
	origin.Close()
	client.wantReset()
}

func TestPlainHalfCloseKeepsTheReply(t *testing.T) {
	r := newRig(t, "a.test")
	accept, body := r.manual(publicIP), noise(1<<20)
	client := r.send(get("a.test"))
	client.halfClose()
	origin := accept()
	origin.request()
	go origin.say("HTTP/1.1 200 OK\r\nContent-Length: 1048576\r\n\r\n" + body)
	expect(t, client.reply().Body, body)
}

func TestClientThatLeftFreesAQuietOrigin(t *testing.T) {
	r := newRig(t, "a.test", func(r *rig) { r.server.ClientTimeout = 300 * time.Millisecond })
	accept := r.manual(publicIP)
	client, origin := r.send(get("a.test")), accept()
	origin.request()
	client.Close()
	origin.rest()
	r.wantRow(0, "a.test:80 allowed listed 502", "the client left")
}

const (
	upgradeHeaders = "Connection: Upgrade\r\nUpgrade: websocket\r\n"
	upgrade        = "GET http://a.test/ws HTTP/1.1\r\nHost: x\r\n" + upgradeHeaders + "\r\n"
	switched       = "HTTP/1.1 101 Switching Protocols\r\n" + upgradeHeaders + "\r\n"
)

// openWebSocket sends each side's first frame along with its header.
func openWebSocket(r *rig, accept func() *peer) (client, origin *peer) {
	client, origin = r.send(upgrade+"\x89\x00"), accept()
	if seen := origin.request(); !wantsWebSocket(seen.Header) {
		r.t.Fatalf("the origin saw %v", seen.Header)
	}
	origin.say(switched + "\x8a\x00")
	client.expect(switched + "\x8a\x00")
	origin.expect("\x89\x00")
	return client, origin
}

func TestWebSocketPassesEitherClose(t *testing.T) {
	r := newRig(t, "a.test")
	accept := r.manual(publicIP)
	inTunnel := func(r *rig, accept func() *peer) (client, origin *peer) {
		client, origin = r.tunnel("a.test:80"), accept()
		client.say(upgrade)
		origin.expect(upgrade)
		origin.say(switched)
		client.expect(switched)
		return client, origin
	}
	for _, open := range []func(*rig, func() *peer) (*peer, *peer){openWebSocket, inTunnel} {
		for _, originFirst := range []bool{false, true} {
			first, second := open(r, accept)
			if originFirst {
				first, second = second, first
			}
			first.say("\x88\x00")
			first.halfClose()
			got := second.rest()
			second.say("\x88\x00")
			second.Close()
			if got += first.rest(); got != "\x88\x00\x88\x00" {
				t.Errorf("the closing frames were %q", got)
			}
		}
	}
	if row := r.wantRow(0, "a.test:80 allowed listed 101", ""); row.BytesUp != 4 || row.BytesDown != 4 {
		t.Errorf("the row is %+v", row)
	}
}

func TestDeclinedWebSocketIsAnOrdinaryResponse(t *testing.T) {
	r, client, origin, _ := openExchange(t, upgrade)
	origin.say("HTTP/1.1 426 Upgrade Required\r\n" + upgradeHeaders + "Content-Length: 2\r\n\r\nno")
	expect(t, client.wantReply(426, "").Body, "no")
	r.wantRow(0, "a.test:80 allowed listed 426", "")
}

func TestOwnRepliesKeepTheirLength(t *testing.T) {
	r, client, origin, _ := openExchange(t, get("a.test"))
	origin.say(switched) // which nobody asked for
	for _, resp := range []reply{client.wantReply(502, "origin-failed"), r.send(strings.Replace(chunkedPost, "a.test", "b.test", 1)).wantReply(403, "unlisted")} {
		if text := resp.text(); resp.ContentLength != int64(len(text)) {
			t.Errorf("%q has the length %d", text, resp.ContentLength)
		}
	}
	origin.rest() // its connection is closed
}
