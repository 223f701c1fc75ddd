package proxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"sbx/internal/hint"
)

// reasonHeader marks a reply as the proxy's own. It is removed from origins'.
const reasonHeader = "X-Sbx-Reason"

// reason is the value of reasonHeader: one of these, or an allowlists.Reason.
type reason string

const (
	reasonBadRequest        reason = "bad-request"
	reasonLogFailed         reason = "log-failed"
	reasonOverloaded        reason = "overloaded"
	reasonLookupFailed      reason = "lookup-failed"
	reasonLookupTimeout     reason = "lookup-timeout"
	reasonDialFailed        reason = "dial-failed"
	reasonDialTimeout       reason = "dial-timeout"
	reasonOriginFailed      reason = "origin-failed"
	reasonOriginCertificate reason = "origin-certificate"
	reasonSecretFailed      reason = "secret-failed"
	reasonDownloadOnly      reason = "download-only"
	reasonUnauthorized      reason = "unauthorized"
	reasonParentAuth        reason = "parent-auth"
	reasonParentRefused     reason = "parent-refused"
	reasonParentFailed      reason = "parent-failed"
)

// failure is an error that the proxy answers in an origin's place.
type failure struct {
	status int
	reason reason
	err    error
	advice []string
}

func (f *failure) Error() string { return f.err.Error() }
func (f *failure) Unwrap() error { return f.err }

func newFailure(status int, reason reason, err error) *failure {
	f := &failure{status: status, reason: reason, err: err}
	if advice := hint.Of(err); advice != "" {
		f.advice = []string{advice}
	}
	return f
}

func badRequest(err error) *failure {
	return newFailure(http.StatusBadRequest, reasonBadRequest, err)
}

func logFailure(err error) *failure {
	return newFailure(http.StatusServiceUnavailable, reasonLogFailed,
		fmt.Errorf("the request is refused because it cannot be logged: %w", err))
}

// gatewayFailure is 504 for a time-out and 502 for any other err, unless
// the trouble is on this side.
func gatewayFailure(err error, failed, timedOut reason) *failure {
	if outOfDescriptors(err) {
		return overloaded(hint.With(fmt.Errorf("sbx has run out of file descriptors: %w", err), descriptorAdvice))
	}
	netErr, ok := errors.AsType[net.Error](err)
	if ok && netErr.Timeout() || errors.Is(err, context.DeadlineExceeded) {
		return newFailure(http.StatusGatewayTimeout, timedOut, err)
	}
	return newFailure(http.StatusBadGateway, failed, err)
}

// failureFor returns the answer for a transfer that got no reply from its origin.
func (t *transfer) failureFor(err error) *failure {
	err = t.cause(err)
	if denied, ok := errors.AsType[*denial](err); ok {
		return t.session.refusal(denied)
	}
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	return newFailure(http.StatusBadGateway, reasonOriginFailed,
		fmt.Errorf("no reply from %s: %w", t.request.Target, sanitize(err)))
}

// sanitize makes an error from net/http fit for the log. That package quotes the
// bytes it could not parse, so only errors known to quote nothing are kept.
func sanitize(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	if errors.Is(err, errSessionEnded) || errors.Is(err, errClientGone) {
		return err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the connection was closed early")
	}
	return errors.New("the origin broke the HTTP protocol")
}

func (f *failure) response() *http.Response {
	body := "sbx: " + f.Error() + "\n"
	for _, line := range f.advice {
		body += "sbx: hint: " + line + "\n"
	}
	return &http.Response{
		StatusCode:    f.status,
		ContentLength: int64(len(body)),
		Header: http.Header{
			reasonHeader:             {string(f.reason)},
			"Content-Type":           {"text/plain; charset=utf-8"},
			"Content-Length":         {strconv.Itoa(len(body))},
			"Cache-Control":          {"no-store"},
			"X-Content-Type-Options": {"nosniff"},
		},
		Body: io.NopCloser(strings.NewReader(body)),
	}
}

// reject answers r, whose body nobody else will read, with f. It closes the
// connection, since what follows may be a body or a tunnel's first bytes. HTTP/2
// has no such trouble.
func (f *failure) reject(w http.ResponseWriter, r *http.Request) {
	defer newUpload(w, r).discard()
	resp := f.response()
	defer resp.Body.Close()
	maps.Copy(w.Header(), resp.Header)
	if !isHTTP2(r) {
		w.Header().Set("Connection", "close")
	}
	w.WriteHeader(resp.StatusCode)
	_, _ = io.Copy(w, resp.Body) // a client that has left needs no answer
}

// send writes f to a bare connection, as its last response.
func (f *failure) send(conn net.Conn) {
	resp := f.response() //nolint:bodyclose // Write closes it
	resp.ProtoMajor, resp.ProtoMinor, resp.Close = 1, 1, true

	// A client that has left needs no answer.
	_ = conn.SetDeadline(time.Now().Add(lingerTimeout))
	out := bufio.NewWriter(conn)
	_ = resp.Write(out)
	_ = out.Flush()
	_ = closeWrite(conn)
	_, _ = io.Copy(io.Discard, conn) // or closing would reset the connection
}
