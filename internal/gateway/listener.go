package gateway

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"sbx/internal/config"
	"sbx/internal/hint"
)

// warnInterval keeps a stranger from flooding the service's output.
const warnInterval = 10 * time.Second

// A listener takes TCP clients from the given ranges. One goroutine accepts.
type listener struct {
	*net.TCPListener
	addr    netip.AddrPort
	clients []netip.Prefix // any address, if empty
	warn    func(error)
	warned  time.Time
}

func listenTCP(addr netip.AddrPort, clients []netip.Prefix, warn func(error)) (*listener, error) {
	network := "tcp"
	if addr.Addr().Is4() {
		network = "tcp4" // or 0.0.0.0 would open IPv6 too
	}
	l, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(addr))
	if err != nil {
		return nil, hint.With(err, "give --listen a free port on one of this host's addresses; port 0 picks one")
	}
	bound := netip.AddrPortFrom(addr.Addr(), l.Addr().(*net.TCPAddr).AddrPort().Port())
	return &listener{TCPListener: l, addr: bound, clients: clients, warn: warn}, nil
}

// Accept closes a connection from any other address without reading from it.
func (l *listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		ip := canonical(conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr())
		if len(l.clients) == 0 || slices.ContainsFunc(l.clients, func(p netip.Prefix) bool { return p.Contains(ip) }) {
			return conn, nil
		}
		conn.Close()
		if time.Since(l.warned) > warnInterval {
			l.warned = time.Now()
			l.warn(hint.With(fmt.Errorf("turned away %s, which is in no client range", ip), "if it is yours, add --client "+ip.String()))
		}
	}
}

// authorizer returns the check of a client's credentials, or nil if the
// settings have none and need none.
func authorizer(settings config.Proxy, getenv func(string) string) (func(*http.Request) bool, error) {
	const credentials = "--user with --password-file or --password-env"
	switch {
	case len(settings.Listen) == 0:
		return nil, nil
	case settings.Credentials == config.Credentials{}:
		i := slices.IndexFunc(settings.Listen, func(addr netip.AddrPort) bool { return !addr.Addr().IsLoopback() })
		if i >= 0 && len(settings.Clients) == 0 {
			return nil, hint.With(fmt.Errorf("anybody who can reach %s could use the proxy", settings.Listen[i]),
				"name the clients with --client RANGE, or set credentials: "+credentials)
		}
		return nil, nil
	case settings.User == "" || !settings.Password.IsSet():
		return nil, hint.With(errors.New("credentials need both a user name and a password"),
			"give "+credentials+", or those keys below [proxy] in config.toml")
	}
	password, err := settings.Password.Read(getenv)
	if err != nil {
		return nil, err
	}
	// Digests have one length, so the time taken does not tell the password's.
	want := sha256.Sum256([]byte(settings.User + ":" + password))
	return func(r *http.Request) bool {
		asOrigin := http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
		user, password, _ := asOrigin.BasicAuth()
		got := sha256.Sum256([]byte(user + ":" + password))
		return subtle.ConstantTimeCompare(got[:], want[:]) == 1
	}, nil
}
