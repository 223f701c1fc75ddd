package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"time"

	"github.com/elazarl/goproxy"

	"sbx/allowlists"
	"sbx/internal/hint"
)

var errHTTPSInTheClear = hint.With(errors.New("an https URL cannot be sent to the proxy as a plain request"),
	"have the client open a CONNECT tunnel, or turn its own proxy support off")

// exchange is an HTTP request and its response. goproxy calls it for the
// response, and copies that to the client.
type exchange struct {
	transfer *transfer
	pool     *http.Transport
	client   *http.ResponseController
	upload   *upload

	isHTTP2 bool // the client speaks HTTP/2
	guarded bool // the host has a secret

	origin   net.Conn
	response *http.Response // the origin's, or the proxy's own if it failed
	download *download      // nil if the response is the proxy's own
	failure  *failure
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// forward serves a plain request.
func (front *front) forward(w http.ResponseWriter, r *http.Request) {
	target, path, err := splitURL(r)
	if err != nil {
		badRequest(err).reject(w, r)
		return
	}
	front.exchange(w, r, &httpRequest{request: r, target: target, rawPath: path}, clientOf(r))
}

// exchange serves a request, be it plain or from an intercepted tunnel.
func (front *front) exchange(w http.ResponseWriter, r *http.Request, c *httpRequest, client net.Conn) {
	s := front.session
	body := newUpload(w, r)
	defer body.discard()

	logged, _, _ := strings.Cut(c.rawPath, "#")
	t, refused := s.admit(Request{
		Kind: KindHTTP, Target: c.target, Method: clip(r.Method, maxLoggedMethod), Path: clip(logged, maxLoggedPath),
	}, client, c)
	if refused != nil {
		refused.answer(w, r)
		return
	}
	if r.URL.Scheme == "https" && !c.secure() {
		// The client takes it for secure, and it is not.
		t.end(http.StatusBadRequest, errHTTPSInTheClear)
		badRequest(errHTTPSInTheClear).answer(w, r)
		return
	}

	body.transfer = t
	x := &exchange{
		transfer: t, pool: front.transports.pick(t, isHTTP2(r)), client: http.NewResponseController(w), upload: body,
		isHTTP2: isHTTP2(r), guarded: s.secrets.Covers(t.request.Target, c.secure()),
	}
	out := x.outbound(r)
	stop := context.AfterFunc(r.Context(), x.outwait)
	defer stop()

	// goproxy hangs on to a WebSocket that the origin has closed.
	if wantsWebSocket(out.Header) && x.fetch(out).StatusCode == http.StatusSwitchingProtocols { //nolint:bodyclose // upgrade or goproxy closes it
		x.upgrade(w)
		return
	}
	defer x.end(w)
	front.goproxy.ServeHTTP(w, out)
}

// splitURL takes the target and the path from the request line as it was sent.
func splitURL(r *http.Request) (target allowlists.Target, path string, err error) {
	var port uint16
	switch r.URL.Scheme {
	case "http":
		port = 80
	case "https":
		port = 443
	}
	authority, absolute := strings.CutPrefix(r.RequestURI[len(r.URL.Scheme):], "://")
	if port == 0 || !absolute {
		return target, "", errors.New("this is a proxy: it takes CONNECT, or a request for a whole http:// URL")
	}
	authority, _, _ = strings.Cut(authority, "?")
	authority, path, _ = strings.Cut(authority, "/")
	target, err = allowlists.ParseTarget(authority, port)
	return target, "/" + path, err
}

// outbound returns r as the origin is to see it. Its context is the transfer's,
// since r's ends as soon as the client half-closes.
func (x *exchange) outbound(r *http.Request) *http.Request {
	ctx := context.WithValue(x.transfer.ctx, exchangeKey{}, x)
	out := r.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: x.gotConn}))

	c, path := x.transfer.httpRequest, x.transfer.httpRequest.path
	url, usualPort := *r.URL, ":80"
	url.Scheme, url.Host = "http", x.transfer.request.Target.String()
	if c.secure() {
		url.Scheme, usualPort = "https", ":443"
	}
	if !strings.HasPrefix(path, "//") { // which Opaque would send as a host
		url.Opaque = path // not escaped again
	}
	out.URL, out.Host = &url, strings.TrimSuffix(url.Host, usualPort)
	if x.throughParent() {
		url.Opaque = "//" + out.Host + path
		out.Header.Del("Max-Forwards") // or the parent may echo a TRACE, password and all
	}
	out.RequestURI, out.Close = "", false
	out.Body = http.NoBody // which an empty one in HTTP/2 is not
	if r.ContentLength != 0 {
		out.Body = x.upload
	}
	prepareRequestHeader(out.Header, r.ContentLength == 0 && !x.isHTTP2)
	if c.inspected {
		removePathOverrides(out.Header)
	}
	return out
}

// throughParent reports whether a parent proxy sees the request itself.
func (x *exchange) throughParent() bool {
	return x.transfer.parent != nil && !x.transfer.httpRequest.secure()
}

// gotConn runs before the request is written to a connection. One from the pool
// never passed through this transfer's dial, so this is where it meets the guard.
func (x *exchange) gotConn(info httptrace.GotConnInfo) {
	if x.origin = info.Conn; x.transfer.local != nil {
		return
	}
	origin := originOf(info.Conn)
	if err := x.transfer.checkConn(origin); err != nil {
		x.transfer.cancel(err)
		origin.Close()
	}
}

// RoundTrip implements goproxy.RoundTripper. It returns failures as responses,
// because goproxy would make each a 500.
func (x *exchange) RoundTrip(out *http.Request, _ *goproxy.ProxyCtx) (*http.Response, error) {
	resp := x.fetch(out)
	if !x.upload.complete() && !x.isHTTP2 {
		resp.Header.Set("Connection", "close") // the rest may never be read
	}
	if x.failure == nil {
		x.download = &download{ReadCloser: resp.Body, transfer: x.transfer, client: x.client}
		resp.Body = x.download
	}
	return resp, nil
}

// fetch sends the request the first time it is called, and returns the response.
func (x *exchange) fetch(out *http.Request) *http.Response {
	if x.response != nil {
		return x.response
	}
	resp, err := x.send(out)
	if denied := x.transfer.httpRequest.unlessUpgraded; err == nil && denied != nil && resp.StatusCode != http.StatusSwitchingProtocols {
		resp.Body.Close()
		err = denied
	}
	if err != nil {
		x.failure = x.transfer.session.scrubFailure(x.transfer.failureFor(err))
		resp = x.failure.response()
	}
	x.response = resp
	x.upload.answered.Store(true)
	return resp
}

// send returns the origin's response, fit for the client.
func (x *exchange) send(out *http.Request) (*http.Response, error) {
	if err := x.injectSecrets(out); err != nil {
		return nil, err
	}
	stop := x.upload.interruptOnCancel()
	resp, err := x.pool.RoundTrip(out)
	stop()
	switch {
	case err != nil:
		return nil, err
	case x.throughParent() && isParentReply(resp):
		err = x.transfer.parent.refusal(resp.StatusCode, x.transfer.request.Target)
	case !prepareResponse(resp, wantsWebSocket(out.Header)):
		err = errors.ErrUnsupported
	default:
		err = x.scrubSecrets(resp)
	}
	if err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// end finishes the row once goproxy has copied the response.
func (x *exchange) end(w http.ResponseWriter) {
	// goproxy has just copied the trailers here.
	delete(w.Header(), reasonHeader)
	delete(w.Header(), http.TrailerPrefix+reasonHeader)

	switch {
	case x.failure != nil:
		x.transfer.end(x.failure.status, x.failure)
	case x.download == nil: // a panic is under way
		x.transfer.end(0, errors.New("internal error"))
	case x.download.err == nil:
		x.transfer.end(x.response.StatusCode, nil)
	default:
		x.transfer.end(x.response.StatusCode, x.download.err)
		// goproxy swallows the error, and a chunked body would look complete.
		panic(http.ErrAbortHandler)
	}
}

// outwait runs when a client stops sending. One that half-closed still wants
// its reply, and one that left looks just the same until it is written to. So
// the request goes on for as long as the origin keeps talking.
func (x *exchange) outwait() {
	t := x.transfer
	if x.isHTTP2 { // which says when it means to leave
		t.cancel(errClientGone)
		return
	}
	timeout := t.session.server.clientTimeout()
	if x.upload.answered.Load() {
		timeout = min(timeout, time.Second) // a half-close would have come sooner
	}
	for {
		before := t.down.Load()
		select {
		case <-t.ctx.Done():
			return
		case <-time.After(timeout):
		}
		if t.down.Load() == before {
			t.cancel(errClientGone)
		}
	}
}

// upgrade turns the exchange into a tunnel.
func (x *exchange) upgrade(w http.ResponseWriter) {
	reply := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = x.response.Header.Write(reply) // a bytes.Buffer does not fail
	reply.WriteString("\r\n")
	var frames io.Reader = x.response.Body
	if x.guarded {
		frames = x.transfer.session.secrets.ScrubFrames(frames)
	}
	switchProtocols(w, x.transfer, upgradedConn{x.origin, frames}, http.StatusSwitchingProtocols, reply.Bytes())
}

// upgradedConn reads through the body of a 101, which may hold the first bytes.
type upgradedConn struct {
	net.Conn
	body io.Reader
}

func (c upgradedConn) Read(p []byte) (int, error) { return c.body.Read(p) }
func (c upgradedConn) CloseWrite() error          { return closeWrite(c.Conn) }
