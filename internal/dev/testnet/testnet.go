// Package testnet is a closed network for tests and benchmarks. It has its own
// name server, certificate authority and origins, and no way out.
//
// A test runs its body inside:
//
//	func TestFetch(t *testing.T) {
//		testnet.Run(t, func(n *testnet.Network) {
//			// https://a.test/ answers here, to clients that trust n.Env().
//		})
//	}
//
// A program does the same with [Inside], [Rerun] and [Open].
//
// The network is a Linux network namespace, which a process cannot enter once
// it has threads, so the program is started again in it. Root stays root. Any
// other user keeps their user ID and ends up with no capabilities, so what they
// start there is as unprivileged as it would be outside.
package testnet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// dirVariable names the network's scratch directory, and marks a process as inside.
const dirVariable = "SBX_TESTNET"

// ErrUnavailable means that this system cannot make a closed network.
var ErrUnavailable = errors.New("cannot make a closed network")

// Inside reports whether this process was started by [Rerun].
func Inside() bool { return os.Getenv(dirVariable) != "" }

// Network is the running servers and what they have seen.
type Network struct {
	dir     string
	testCA  *testCA
	servers []io.Closer

	questions   history[string]
	visits      history[Visit]
	calls       history[Call]
	transcripts history[string]
	prompts     history[Prompt]
}

// Open starts the servers. Call it first thing in a process that is [Inside]:
// to drop the privileges that set-up needs, it starts the process once more.
func Open() (*Network, error) {
	dir := os.Getenv(dirVariable)
	if dir == "" {
		return nil, errors.New("this process is not in a closed network")
	}
	if err := enter(dir); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	n := &Network{dir: dir}
	if err := n.start(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Network) start() (err error) {
	if n.testCA, err = newTestCA(n.CAFile()); err != nil {
		return err
	}
	if err := n.serveDNS(); err != nil {
		return err
	}
	origin, err := n.origin()
	if err != nil {
		return err
	}
	for _, addr := range []netip.Addr{AddrA, AddrB, AddrPrivate, AddrOwn} {
		if err := n.serveHTTP(addr, n.testCA, origin); err != nil {
			return err
		}
	}
	untrusted, err := newTestCA(os.DevNull) // no client gets its certificate
	if err != nil {
		return err
	}
	return errors.Join(
		n.serveHTTP(addrForged, untrusted, origin),
		n.serveHTTP(addrGitHub, n.testCA, n.github()),
		n.serveHTTP(addrAPI, n.testCA, n.ModelAPIs()),
	)
}

// serveHTTP serves plain HTTP on ports 80 and 8080, and HTTPS on 443 and 8443.
func (n *Network) serveHTTP(addr netip.Addr, ca *testCA, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0), // tests cut handshakes short on purpose
	}
	n.servers = append(n.servers, server)
	for port, secure := range map[uint16]bool{80: false, 8080: false, 443: true, 8443: true} {
		l, err := Listen(netip.AddrPortFrom(addr, port).String())
		if err != nil {
			return err
		}
		if secure {
			l = tls.NewListener(l, &tls.Config{GetCertificate: ca.certificate})
		}
		go func() { _ = server.Serve(l) }()
	}
	return nil
}

// Listen listens with plain TCP, as most servers do. Go's default is Multipath
// TCP, whose fallback makes every connection dearer.
func Listen(address string) (net.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	return config.Listen(context.Background(), "tcp", address)
}

// Close stops the servers.
func (n *Network) Close() error {
	var errs []error
	for _, s := range n.servers {
		errs = append(errs, s.Close())
	}
	return errors.Join(errs...)
}

// CAFile holds the certificate that signs every origin's.
func (n *Network) CAFile() string { return filepath.Join(n.dir, "ca.pem") }

// Env is the variables that make common clients trust [Network.CAFile].
func (n *Network) Env() []string {
	var env []string
	for _, name := range []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS",
		"REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO",
	} {
		env = append(env, name+"="+n.CAFile())
	}
	return env
}

// Questions is every name that the name server was asked for, as it was spelt.
func (n *Network) Questions() []string { return n.questions.all() }

// Visits is every request that reached an origin.
func (n *Network) Visits() []Visit { return n.visits.all() }

// Calls is every request that reached the mock of a model's API.
func (n *Network) Calls() []Call { return n.calls.all() }

// Transcripts is the rest of each [Call]: its URL, other headers and decoded body.
func (n *Network) Transcripts() []string { return n.transcripts.all() }

// Prompts is every [Call] that asked a model for its next turn.
func (n *Network) Prompts() []Prompt { return n.prompts.all() }

// Forget empties the records.
func (n *Network) Forget() {
	n.questions.clear()
	n.visits.clear()
	n.calls.clear()
	n.transcripts.clear()
	n.prompts.clear()
}

// historyLimit keeps a benchmark's millions of requests from filling memory.
const historyLimit = 100_000

// A history is the first historyLimit things that a server saw.
type history[T comparable] struct {
	mu      sync.Mutex
	entries []T
}

func (j *history[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.entries) < historyLimit {
		j.entries = append(j.entries, entry)
	}
}

func (j *history[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

func (j *history[T]) clear() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = nil
}
