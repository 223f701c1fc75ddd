package proxy

import (
	"net"
	"net/http"
	"net/url"
	"strings"

	"sbx/allowlists"
	"sbx/internal/attach"
)

// connectToFront returns a connection on which the session's own front stands
// in for the origin. It makes a plain proxy request of each that it gets.
func (t *transfer) connectToFront() (net.Conn, error) {
	near, far, err := attach.Pair()
	if err != nil {
		return nil, err
	}
	s := t.session
	g := s.newGuest(handedOver{far, t.request.Target, t.waiver() == allowlists.Approval}, nil)
	s.work.Add(1)
	g.leave = s.work.Done
	if err = errSessionEnded; g.seat(s.front.http) {
		err = t.checkConn(&originConn{})
	}
	if err != nil {
		near.Close()
		return nil, err
	}
	return near, nil
}

// handedOver is the front's end of a captured connection to target.
type handedOver struct {
	*net.UnixConn
	target   allowlists.Target
	approved bool // by a person, who is not asked again for each request
}

// asProxyRequest returns r with a whole URL, on target's port. The host is the
// one that r names, which is decided like any other.
func asProxyRequest(r *http.Request, target allowlists.Target) *http.Request {
	if named, err := allowlists.ParseTarget(r.Host, target.Port()); err == nil {
		target = named.WithPort(target.Port())
	}
	path := r.RequestURI
	if !strings.HasPrefix(path, "/") {
		path = "/" + strings.TrimPrefix(r.URL.RequestURI(), "/")
	}
	out := r.WithContext(r.Context())
	out.RequestURI = "http://" + target.String() + path
	out.URL = &url.URL{
		Scheme: "http", Host: target.String(),
		Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery,
	}
	return out
}
