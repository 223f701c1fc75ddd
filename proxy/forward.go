package proxy

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"time"

	"github.com/elazarl/goproxy"

	"sbx/internal/hint"
)

var errHTTPSInTheClear = hint.With(errors.New("an https URL cannot be sent to the proxy as a plain request"),
	"have the client open a CONNECT tunnel, or turn its own proxy support off")

// newHandlerChain returns the goproxy that carries every plain and intercepted
// request. Its handlers run in this order, with exchange.RoundTrip between the
// request's and the response's. Then it copies the response to the client.
func newHandlerChain() *goproxy.ProxyHttpServer {
	// Not NewProxyHttpServer, which takes a parent proxy from the environment
	// and turns certificate checks off.
	chain := &goproxy.ProxyHttpServer{
		Logger:                 log.New(io.Discard, "", 0),
		KeepAcceptEncoding:     true,
		KeepDestinationHeaders: true, // for deliver
	}
	chain.OnRequest().DoFunc(requestHandler((*exchange).admit))
	chain.OnRequest().DoFunc(requestHandler((*exchange).rewrite))
	chain.OnRequest().DoFunc(requestHandler((*exchange).injectSecrets))

	chain.OnResponse().DoFunc(responseHandler((*exchange).checkResponse))
	chain.OnResponse().DoFunc(responseHandler((*exchange).scrubSecrets))
	chain.OnResponse().DoFunc(responseHandler((*exchange).requireUpgrade))
	chain.OnResponse().DoFunc(func(resp *http.Response, ctx *goproxy.ProxyCtx) *http.Response {
		return exchangeOf(ctx.Req.Context()).deliver(resp)
	})
	return chain
}

// requestHandler makes a handler of step. An error skips the rest of the request's
// handlers and the origin.
func requestHandler(step func(*exchange, *http.Request) error) goproxy.FuncReqHandler {
	return func(out *http.Request, ctx *goproxy.ProxyCtx) (*http.Request, *http.Response) {
		x := exchangeOf(out.Context())
		ctx.RoundTripper = x
		if err := step(x, out); err != nil {
			return out, x.fail(err)
		}
		return out, nil
	}
}

// responseHandler makes a handler of step, which sees only an origin's responses.
func responseHandler(step func(*exchange, *http.Response) error) goproxy.FuncRespHandler {
	return func(resp *http.Response, ctx *goproxy.ProxyCtx) *http.Response {
		x := exchangeOf(ctx.Req.Context())
		if x.failure != nil {
			return resp
		}
		if err := step(x, resp); err != nil {
			return x.fail(err)
		}
		return resp
	}
}

// An exchange is one HTTP request and its response, on their way through the chain.
type exchange struct {
	session *session
	request *httpRequest
	w       http.ResponseWriter
	http2   bool // the client speaks it
	http10  bool // the client has no chunks, so a close may end its body
	upload  *upload

	transfer     *transfer   // nil unless the request is admitted
	stopWatching func() bool // for the client's leaving
	closeAfter   bool        // the client's connection takes no further request

	origin   net.Conn
	frames   io.ReadCloser // the body of a 101
	failure  *failure      // set if the response is the proxy's own
	download *download     // set if it is the origin's
	relayed  bool          // a relay has taken the transfer over
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// forward serves a plain or an intercepted request, which must not be a CONNECT.
func (s *session) forward(w http.ResponseWriter, request *httpRequest) {
	r := request.raw
	x := &exchange{session: s, request: request, w: w, http2: isHTTP2(r), http10: !r.ProtoAtLeast(1, 1), upload: newUpload(w, r)}
	defer x.upload.discard()
	defer x.finish()

	// The handlers change this copy into the request that the origin gets.
	out := r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))
	out.URL = new(*r.URL)
	out.URL.Scheme = request.scheme()
	s.chain.ServeHTTP(w, out)
}

// admit decides the request and commits its row.
func (x *exchange) admit(*http.Request) error {
	r := x.request.raw
	t, refused := x.session.admit(x.request.row(), clientOf(r), x.request)
	x.request.raw = nil // or a WebSocket would keep the header for its whole life
	if refused != nil {
		x.closeAfter = true
		return refused
	}
	x.transfer, x.upload.transfer = t, t
	x.stopWatching = context.AfterFunc(r.Context(), x.cancelWhenSilent)
	if r.URL.Scheme == "https" && !x.request.secure {
		x.closeAfter = true
		return badRequest(errHTTPSInTheClear) // the client takes it for secure, and it is not
	}
	return nil
}

// rewrite addresses out to the target and the path that were decided.
func (x *exchange) rewrite(out *http.Request) error {
	path, usualPort := x.request.path, ":80"
	if x.request.secure {
		usualPort = ":443"
	}
	out.URL.Host = x.transfer.request.Target.String()
	out.Host = strings.TrimSuffix(out.URL.Host, usualPort)
	if x.throughParent() {
		out.URL.Opaque = "//" + out.Host + path
		out.Header.Del("Max-Forwards") // or the parent may echo a TRACE, password and all
	} else if !strings.HasPrefix(path, "//") { // which Opaque would send as a host
		out.URL.Opaque = path // not escaped again
	}
	out.Close = false
	out.Body = http.NoBody // which an empty one in HTTP/2 is not
	if out.ContentLength != 0 {
		out.Body = x.upload
	}
	prepareRequestHeader(out.Header, out.ContentLength == 0 && !x.http2)
	if x.request.inspected || x.hasSecret() {
		removePathOverrides(out.Header)
	}
	return nil
}

// throughParent reports whether a parent proxy sees the request itself.
func (x *exchange) throughParent() bool { return x.transfer.parent != nil && !x.request.secure }

// RoundTrip implements goproxy.RoundTripper.
func (x *exchange) RoundTrip(out *http.Request, _ *goproxy.ProxyCtx) (*http.Response, error) {
	// goproxy would use the request's context, which ends when the client half-closes.
	ctx := context.WithValue(x.transfer.ctx, exchangeKey{}, x)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: x.gotConn})

	stop := x.upload.interruptOnCancel()
	resp, err := x.session.transports.pick(x.transfer, x.http2).RoundTrip(out.WithContext(ctx))
	stop()
	if err != nil {
		return x.fail(err), nil // goproxy would answer 500, and quote the origin's bytes
	}
	if resp.StatusCode == http.StatusSwitchingProtocols {
		x.frames, resp.Body = resp.Body, http.NoBody // or goproxy would close it under the relay
	}
	return resp, nil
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

// checkResponse makes resp fit for the client, or says why it cannot be passed on.
func (x *exchange) checkResponse(resp *http.Response) error {
	if at := retryTime(resp.StatusCode, resp.Header, time.Now()); !at.IsZero() {
		x.transfer.mu.Lock()
		x.transfer.retryAt = at
		x.transfer.mu.Unlock()
	}
	switch {
	case x.throughParent() && isParentReply(resp):
		return x.transfer.parent.refusal(resp.StatusCode, x.transfer.request.Target)
	case !prepareResponse(resp, wantsWebSocket(resp.Request.Header)):
		return errors.ErrUnsupported
	}
	return nil
}

// requireUpgrade withholds the answer to a GET that was allowed only as a WebSocket.
// It follows scrubSecrets, so that a secret still learns of a 401.
func (x *exchange) requireUpgrade(resp *http.Response) error {
	if x.request.unlessUpgraded != nil && resp.StatusCode != http.StatusSwitchingProtocols {
		return x.request.unlessUpgraded
	}
	return nil
}

// fail returns the proxy's own response for err.
func (x *exchange) fail(err error) *http.Response {
	if refused, ok := errors.AsType[*failure](err); ok && x.transfer == nil {
		x.failure = refused
	} else {
		x.failure = x.session.scrubFailure(x.transfer.failureFor(err))
	}
	return x.failure.response()
}

// deliver readies the final response for goproxy's copying.
func (x *exchange) deliver(resp *http.Response) *http.Response {
	x.upload.answered.Store(true)
	if resp.StatusCode == http.StatusSwitchingProtocols {
		// goproxy's own relay of a WebSocket passes on neither side's close.
		x.relayWebSocket(resp)
		panic(http.ErrAbortHandler) // which stops goproxy, and leaves a hijacked connection open
	}
	if !x.http2 && (x.closeAfter || !x.upload.complete()) {
		resp.Header.Set("Connection", "close") // the rest of the body may never be read
	}
	// goproxy drops Content-Length if a handler has replaced the body.
	if length, ok := resp.Header["Content-Length"]; ok {
		x.w.Header()["Content-Length"] = length
		resp.Header.Del("Content-Length")
	}
	if x.failure == nil {
		x.download = &download{
			ReadCloser: resp.Body, status: resp.StatusCode, transfer: x.transfer,
			client: x.upload.client, conn: x.transfer.client.belowTLS, header: x.w.Header(),
		}
		resp.Body = x.download
	}
	return resp
}

// finish completes the row once goproxy has copied the response.
func (x *exchange) finish() {
	t := x.transfer
	if t == nil {
		return // admit has written the whole row
	}
	x.stopWatching()
	if x.relayed {
		return
	}
	if x.frames != nil {
		x.frames.Close()
	}
	// goproxy has just copied the trailers here.
	delete(x.w.Header(), reasonHeader)
	delete(x.w.Header(), http.TrailerPrefix+reasonHeader)

	switch {
	case x.failure != nil:
		t.finish(x.failure.status, x.failure)
	case x.download == nil: // a panic is under way
		t.finish(0, errors.New("internal error"))
	case x.download.err == nil:
		t.finish(x.download.status, nil)
	default:
		t.finish(x.download.status, x.download.err)
		if x.http10 {
			reset(t.client)
		}
		// goproxy swallows the error, and a chunked body would look complete.
		panic(http.ErrAbortHandler)
	}
}

// cancelWhenSilent runs when a client stops sending. One that half-closed still
// wants its reply, and one that left looks just the same until it is written to.
// So the request goes on for as long as the origin keeps sending.
func (x *exchange) cancelWhenSilent() {
	t := x.transfer
	if x.http2 { // which says when it means to leave
		t.cancel(errClientGone)
		return
	}
	timeout := x.session.server.clientTimeout()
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
