package proxy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"sbx/allowlists"
	"sbx/internal/hint"
)

// parent is another proxy, through which a transfer goes. Errors name it by its
// address alone, and quote nothing that it sent, which may echo the password.
type parent struct {
	address allowlists.Target
	secure  bool
	user    *url.Userinfo
}

// parentFor returns nil if target is to be dialled directly.
func (s *Server) parentFor(target allowlists.Target) (*parent, error) {
	if s.Parent == nil || target.Local() { // a parent would connect to its own loopback
		return nil, nil
	}
	u := s.Parent(target)
	if u == nil {
		return nil, nil
	}
	p, port := &parent{secure: u.Scheme == "https", user: u.User}, uint16(httpPort)
	if p.secure {
		port = httpsPort
	}
	var err error
	if p.address, err = allowlists.ParseTarget(u.Host, port); err != nil || !p.secure && u.Scheme != "http" {
		return nil, errors.New("the parent proxy's URL is not http://HOST[:PORT] or https://HOST[:PORT]")
	}
	return p, nil
}

// guardBehindParent is the guard for a transfer through a parent, which does the
// look-up. It checks only addresses that are known here without DNS. A learned
// name is the exception, since no rule vouches for it.
func (t *transfer) guardBehindParent(ctx context.Context) ([]allowlists.Address, error) {
	target := t.request.Target
	if ip, ok := target.Addr(); ok {
		return t.guard(ip)
	}
	if t.waiver() == allowlists.Learning {
		return t.ensurePublic(ctx, target)
	}
	hostsFile := t.session.server.hostsFile
	if hostsFile == nil {
		hostsFile = lookUpHostsFile
	}
	return t.guard(hostsFile(ctx, target.Host())...)
}

// resolveBehindParent looks up what would otherwise be left to the parent.
func (t *transfer) resolveBehindParent(ctx context.Context) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, t.session.server.dialTimeout())
	defer cancel()
	ips, err := t.resolve(ctx)
	if failed, ok := errors.AsType[*failure](err); ok {
		failed.advice = append(failed.advice,
			"behind a parent proxy, only a name that resolves here can be learned; use `sbx allow add`, or --mode ask")
	}
	return ips, err
}

// dialParent connects to the transfer's parent. The user chose it, so it may be at
// any address but the proxy's own.
func (t *transfer) dialParent(ctx context.Context) (*originConn, error) {
	conn, err := t.session.server.connectParent(ctx, t.parent)
	if err != nil {
		return nil, t.parent.unreachable(err)
	}
	return &originConn{Conn: conn}, nil
}

func (s *Server) connectParent(ctx context.Context, p *parent) (net.Conn, error) {
	ips, err := s.resolveParent(ctx, p.address)
	if err != nil {
		return nil, err
	}
	addresses := make([]allowlists.Address, len(ips))
	for i, ip := range ips {
		if addresses[i].IP = ip.Unmap(); s.isSelf(ip, p.address.Port()) {
			return nil, errors.New("that is this proxy's own address")
		}
	}
	conn, err := dialFirst(ctx, interleave(addresses), func(ctx context.Context, ip netip.Addr) (net.Conn, error) {
		return s.dialAddress(ctx, netip.AddrPortFrom(ip, p.address.Port()))
	})
	if err != nil {
		return nil, err
	}
	if !p.secure {
		return conn.Conn, nil
	}
	secured := tls.Client(conn.Conn, &tls.Config{ServerName: p.address.Host(), RootCAs: s.parentRoots})
	if err := secured.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return secured, nil
}

// resolveParent lets search domains count: a company's parent is often just "proxy".
func (s *Server) resolveParent(ctx context.Context, at allowlists.Target) ([]netip.Addr, error) {
	if ip, ok := at.Addr(); ok {
		return []netip.Addr{ip}, nil
	}
	return s.parents.get(ctx, at.Host(), s.now(), func(ctx context.Context, host string) ([]netip.Addr, error) {
		if s.Resolve != nil {
			return s.lookUp(ctx, host)
		}
		return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	})
}

// openParentTunnel asks the parent, on conn, for a tunnel to the transfer's target.
func (t *transfer) openParentTunnel(conn net.Conn) error {
	ctx, cancel := context.WithTimeout(t.ctx, t.session.server.dialTimeout())
	defer cancel()
	stop := onCancel(ctx, func() { _ = conn.SetDeadline(longAgo) })
	status, err := t.parent.connect(conn, t.request.Target)
	stop()
	switch err = cmp.Or(ctx.Err(), err); {
	case err != nil:
		return t.parent.unreachable(err)
	case status/100 != 2:
		return t.parent.refusal(status, t.request.Target)
	}
	return nil
}

func (p *parent) connect(conn net.Conn, target allowlists.Target) (status int, err error) {
	request := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", target)
	if p.user != nil {
		password, _ := p.user.Password()
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(p.user.Username()+":"+password)) + "\r\n"
	}
	if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
		return 0, sanitize(err)
	}
	// A byte at a time, so that the origin's first bytes stay in the socket.
	var header []byte
	for b := make([]byte, 1); !bytes.HasSuffix(header, []byte("\n\r\n")) && !bytes.HasSuffix(header, []byte("\n\n")); {
		if _, err := io.ReadFull(conn, b); err != nil {
			return 0, sanitize(err)
		}
		if header = append(header, b[0]); len(header) > maxHeaderBytes {
			return 0, errors.New("its reply is too large")
		}
	}
	resp, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(header)), nil)
	if err != nil {
		return 0, errors.New("its reply is not HTTP")
	}
	resp.Body.Close()
	return resp.StatusCode, nil
}

// proxyURL is the parent as a transport needs it. The scheme is always http, since
// the transfer's dial has set up any TLS.
func (p *parent) proxyURL() *url.URL {
	if p == nil {
		return nil
	}
	return &url.URL{Scheme: "http", Host: p.address.String(), User: p.user}
}

// isParentReply reports whether the answer to a plain request is the parent's
// rather than the origin's. For most statuses only a header can tell (RFC 9209).
func isParentReply(resp *http.Response) bool {
	marked := resp.Header.Get("X-Squid-Error") != "" || strings.Contains(resp.Header.Get("Proxy-Status"), "error=")
	return resp.StatusCode == http.StatusProxyAuthRequired || resp.StatusCode >= http.StatusBadRequest && marked
}

func (p *parent) unreachable(err error) *failure {
	return gatewayFailure(hint.With(fmt.Errorf("cannot use the parent proxy %s: %w", p.address, err),
		"check the parent proxy in config.toml, or HTTPS_PROXY outside the sandbox"), reasonParentFailed, reasonDialTimeout)
}

func (p *parent) refusal(status int, target allowlists.Target) *failure {
	switch status {
	case http.StatusProxyAuthRequired:
		return newFailure(http.StatusBadGateway, reasonParentAuth, hint.With(
			fmt.Errorf("the parent proxy %s wants other credentials (status 407)", p.address),
			"put a user name and password in its URL; only Basic authentication is supported"))
	case http.StatusForbidden, http.StatusMethodNotAllowed:
		return newFailure(http.StatusBadGateway, reasonParentRefused, hint.With(
			fmt.Errorf("the parent proxy %s refused %s (status %d)", p.address, target, status),
			"sbx allows it: ask whoever runs that proxy, or name the host in NO_PROXY outside the sandbox"))
	}
	return newFailure(http.StatusBadGateway, reasonParentFailed,
		fmt.Errorf("the parent proxy %s could not reach %s (status %d)", p.address, target, status))
}
