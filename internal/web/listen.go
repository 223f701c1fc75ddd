package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"sbx/internal/hint"
	"sbx/internal/serveaddr"
	"sbx/internal/web/access"
)

const (
	maxHeaderBytes = 32 << 10
	maxConnections = 512
	headerTimeout  = 10 * time.Second
	requestTimeout = time.Minute
)

// ParseURL reads the address that people use, in the form in which a browser
// sends it as the origin.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.ToLower(text))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, hint.With(fmt.Errorf("%q is not an http or https address", text), "write it like https://box.example.ts.net")
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	origin := &url.URL{Scheme: u.Scheme, Host: strings.TrimSuffix(u.Host, defaultPort)}
	if u.User != nil || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, hint.With(errors.New("the address has more than a host and a port"), "the page shares its host and port with no other; write "+origin.String())
	}
	return origin, nil
}

// A Listener is a port that sandboxes are kept away from.
type Listener struct {
	net.Listener

	// Address is where to point a browser.
	Address string
}

// Listen opens addr, with TLS if cert is not nil, and makes it the address of new
// login links. Call release when Serve has returned.
func (s *Server) Listen(addr netip.AddrPort, cert *tls.Certificate) (_ Listener, release func(), err error) {
	tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if errors.Is(err, syscall.EADDRINUSE) {
		err = hint.With(err, "if sbx serve is running, sbx serve login prints a link to it; otherwise choose another port with --listen")
	}
	if err != nil {
		return Listener{}, nil, err
	}
	bound, err := netip.ParseAddrPort(tcp.Addr().String())
	if err != nil {
		return Listener{}, nil, errors.Join(err, tcp.Close())
	}
	withdraw, err := serveaddr.Announce(s.Paths, bound, s.URL)
	if err != nil {
		return Listener{}, nil, errors.Join(err, tcp.Close())
	}
	stop := func() {
		_ = tcp.Close() // Serve has usually closed it
		withdraw()
	}
	if err := serveaddr.DropBacklog(tcp); err != nil {
		stop()
		return Listener{}, nil, err
	}
	if bound.Addr().IsUnspecified() {
		bound = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), bound.Port())
	}
	l := Listener{netutil.LimitListener(tcp, maxConnections), "http://" + bound.String()}
	if cert != nil {
		l = Listener{tls.NewListener(l.Listener, &tls.Config{Certificates: []tls.Certificate{*cert}}), "https://" + bound.String()}
	}
	if s.URL != nil {
		l.Address = s.URL.String()
	}
	forget, err := access.At(s.Paths).SetAddress(l.Address)
	if err != nil {
		stop()
		return Listener{}, nil, err
	}
	return l, func() { forget(); stop() }, nil
}

// Serve answers until ctx ends, and then lets the requests under way finish:
// one of them may be applying a plan.
func (s *Server) Serve(ctx context.Context, l net.Listener, errorLog *log.Logger) error {
	server := &http.Server{
		Handler:           s.Handler(),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		ErrorLog:          errorLog,
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(l) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}
