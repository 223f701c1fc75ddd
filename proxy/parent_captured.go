package proxy

import (
	"errors"
	"net"
	"net/http"
	"net/url"

	"sbx/allowlists"
	"sbx/internal/attach"
	"sbx/proxy/internal/sniff"
)

// A parent may open tunnels to some ports only: Squid, as it comes, to port 443.
// So captured plain HTTP is turned into proxy requests, which any parent takes.

// connectCapturedViaParent returns the origin's end of a captured connection.
func (t *transfer) connectCapturedViaParent() (net.Conn, error) {
	timeout := sniff.Delay
	if t.request.Target.Port() == httpPort {
		if t.client.speaksHTTP(t.ctx, sniff.Delay) {
			return t.connectToOwnServer()
		}
		timeout = t.session.server.clientTimeout() // browsers connect ahead of need
	}
	origin, err := t.dialTunnel()
	if failed, ok := errors.AsType[*failure](err); ok && failed.reason == reasonParentRefused && t.client.speaksHTTP(t.ctx, timeout) {
		return t.connectToOwnServer()
	}
	return origin, err
}

// connectToOwnServer returns a connection on which the session's HTTP server
// takes the origin's place. Its requests go to serveForParent.
func (t *transfer) connectToOwnServer() (net.Conn, error) {
	near, far, err := attach.Pair()
	if err != nil {
		return nil, err
	}
	s := t.session
	s.work.Add(1)
	if serveConn(s.httpServer, &clientConn{Conn: far, outer: t, onRelease: s.work.Done}) {
		err = t.checkConn(&originConn{})
	} else {
		err = errSessionEnded
	}
	if err != nil {
		near.Close()
		return nil, err
	}
	return near, nil
}

// serveForParent serves r as a request for a whole URL on target's port. The host
// is the one that r names, which is decided like any other.
func (s *session) serveForParent(w http.ResponseWriter, r *http.Request, target allowlists.Target) {
	if r.Method == http.MethodConnect {
		badRequest(errors.New("the parent proxy opens no tunnel to this port")).reject(w, r)
		return
	}
	if named, err := allowlists.ParseTarget(r.Host, target.Port()); err == nil {
		target = named.WithPort(target.Port())
	}
	whole := r.WithContext(r.Context())
	whole.RequestURI = "http://" + target.String() + originURI(r)
	whole.URL = &url.URL{
		Scheme: "http", Host: target.String(),
		Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery,
	}
	s.servePlain(w, whole)
}
