package proxy

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"sbx/proxy/internal/sniff"
)

// hopByHop are the headers that concern one connection (RFC 9110, 7.6.1). goproxy
// removes only some from a request, and none from a response.
var hopByHop = [...]string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
	"Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

func removeHopByHop(h http.Header) {
	for _, list := range h["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range hopByHop {
		delete(h, name)
	}
}

// isHTTP2 reports whether r is a stream of HTTP/2, rather than its preface.
func isHTTP2(r *http.Request) bool { return r.ProtoMajor == 2 && r.Method != sniff.HTTP2Method }

func wantsWebSocket(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade") &&
		httpguts.HeaderValuesContainsToken(h["Upgrade"], "websocket")
}

func askForWebSocket(h http.Header) {
	h.Set("Connection", "Upgrade")
	h.Set("Upgrade", "websocket")
}

// prepareRequestHeader makes a client's header fit for the origin. Of upgrades
// only WebSocket is passed on: after h2c, say, requests would go unseen.
func prepareRequestHeader(h http.Header, mayUpgrade bool) {
	webSocket := mayUpgrade && wantsWebSocket(h)
	trailers := httpguts.HeaderValuesContainsToken(h["Te"], "trailers")
	removeHopByHop(h)
	if webSocket {
		askForWebSocket(h)
	}
	if trailers {
		h.Set("Te", "trailers")
	}
	suppressDefault(h, "User-Agent")
}

// prepareResponse makes an origin's response fit for the client, and reports
// whether it can be passed on at all.
func prepareResponse(resp *http.Response, mayUpgrade bool) bool {
	upgraded := mayUpgrade && resp.StatusCode == http.StatusSwitchingProtocols && wantsWebSocket(resp.Header)
	removeHopByHop(resp.Header)
	if upgraded {
		askForWebSocket(resp.Header)
	}
	delete(resp.Header, reasonHeader)
	delete(resp.Trailer, reasonHeader)
	suppressDefault(resp.Header, "Content-Type")
	return upgraded || resp.StatusCode >= http.StatusOK
}

// suppressDefault keeps net/http from making up a header that was not sent.
func suppressDefault(h http.Header, name string) {
	if _, ok := h[name]; !ok {
		h[name] = nil
	}
}
