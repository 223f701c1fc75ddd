package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"sbx/allowlists"
)

const (
	realKey = "real-0123456789-abcdefghij"
	heldKey = "held-placeholder-9876543210"
)

// tlsRig is a sandbox that trusts its session's CA. secret.test has a
// secret. Every name leads to one origin, which speaks TLS at publicIP.
type tlsRig struct {
	*sandbox
	ours, theirs *CA // the session's, and the origins'

	seenMu sync.Mutex
	seen   []*http.Request
}

func newTLSRig(t *testing.T, rules string, origin http.HandlerFunc, adjust ...func(*tlsRig, *rig, *Session)) *tlsRig {
	l := &tlsRig{ours: must(NewCA()), theirs: must(NewCA())}
	l.sandbox = newSandbox(t, "", func(r *rig) {
		r.server.RootCAs = func() (*x509.CertPool, error) { return trusting(l.theirs), nil }
		session := r.session()
		session.CA = l.ours
		session.Secrets = []Secret{{
			Name: "KEY", Placeholder: heldKey, Hosts: []allowlists.Pattern{must(allowlists.ParsePattern("secret.test"))},
			Value: func() (string, error) { return realKey, nil },
		}}
		for _, f := range adjust {
			f(l, r, &session)
		}
		r.config = func(s *Session) { *s = session }
	})
	l.allow(rules)

	server := httptest.NewUnstartedServer(l.watching(origin))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{
		NextProtos: []string{alpnHTTP2, alpnHTTP1},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return l.theirs.certificate(hello.ServerName)
		},
	}
	server.StartTLS()
	t.Cleanup(func() { l.stop(); server.Close() })
	l.route(publicIP, server.Listener)
	return l
}

// inTheClear makes the origin speak plain HTTP.
func (l *tlsRig) inTheClear(origin http.HandlerFunc) { l.web(publicIP, l.watching(origin)) }

func (l *tlsRig) watching(origin http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		l.seenMu.Lock()
		l.seen = append(l.seen, r)
		l.seenMu.Unlock()
		origin(w, r)
	}
}

// wantSeen checks all that reached the origin, and returns the last request.
func (l *tlsRig) wantSeen(want ...string) (last *http.Request) {
	l.t.Helper()
	l.seenMu.Lock()
	defer l.seenMu.Unlock()
	var got []string
	for _, last = range l.seen {
		got = append(got, last.Method+" "+last.Host+last.RequestURI)
	}
	if strings.Join(got, ", ") != strings.Join(want, ", ") {
		l.t.Fatalf("the origin saw %q, want %q", got, want)
	}
	return last
}

// allow sets rules such as "a.test|GET,HEAD|/me/* !b.test|DELETE| c.test".
func (l *tlsRig) allow(text string) {
	var rules []allowlists.Rule
	for field := range strings.FieldsSeq(text) {
		parts := strings.Split(field+"||", "|")
		list := func(s string) []string { return strings.Fields(strings.ReplaceAll(s, ",", " ")) }
		rule := parseRules(parts[0]).Rules()[0]
		rule.Requests = must(allowlists.ParseRequests(list(parts[1]), list(parts[2])))
		rules = append(rules, rule)
	}
	l.rules.Store(allowlists.NewSet(rules))
}

func trusting(a *CA) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(a.PEM())
	return pool
}

// secure speaks TLS on p, trusting only one CA.
func secure(p *peer, name string, trusted *CA) (*peer, error) {
	conn := tls.Client(p, &tls.Config{ServerName: name, RootCAs: trusting(trusted)})
	return newPeer(p.t, conn), conn.HandshakeContext(context.Background())
}

// open returns the inside of an intercepted tunnel.
func (l *tlsRig) open(host string) *peer { return must(secure(l.tunnel(host+":443"), host, l.ours)) }

func (p *peer) ask(line, host string, headers ...string) *peer {
	p.say(strings.Join(append([]string{line + " HTTP/1.1", "Host: " + host}, append(headers, "", "")...), "\r\n"))
	return p
}

// bothVersions runs a test with a client of HTTP/1.1, and one of HTTP/2.
func bothVersions(t *testing.T, test func(t *testing.T, connect func(*tlsRig) *http.Transport)) {
	for _, version := range []string{"HTTP/1.1", "HTTP/2"} {
		t.Run(version, func(t *testing.T) {
			test(t, func(l *tlsRig) *http.Transport {
				client := &http.Transport{
					Proxy:             http.ProxyURL(&url.URL{Scheme: "http", Host: l.addr}),
					TLSClientConfig:   &tls.Config{RootCAs: trusting(l.ours)},
					ForceAttemptHTTP2: version == "HTTP/2",
				}
				t.Cleanup(client.CloseIdleConnections)
				return client
			})
		})
	}
}

func roundTrip(t *testing.T, client *http.Transport, method, url string, body io.Reader, headers ...string) reply {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	t.Cleanup(cancel)
	r := must(http.NewRequestWithContext(ctx, method, url, body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	resp, err := client.RoundTrip(r) //nolint:bodyclose // its context is cancelled instead
	if err != nil {
		t.Fatal(err)
	}
	return reply{resp}
}

// acceptWebSocket agrees to an upgrade, sends frames and then echoes.
func acceptWebSocket(frames string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"+frames)
		_, _ = io.Copy(conn, struct{ net.Conn }{conn})
	}
}

const askUpgrade = "Connection: Upgrade\r\nUpgrade: websocket"
