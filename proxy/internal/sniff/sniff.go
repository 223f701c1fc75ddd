// Package sniff finds the host names that a client mentions inside a connection
// which the proxy only relays, and has each checked before it reaches the origin.
// Without that, a tunnel to one allowed site would reach all that its server hosts.
//
// [HelloFilter] checks the server name in a TLS ClientHello. [HostFilter] checks
// the host of each plain HTTP request, and leaves other protocols to a
// HelloFilter. Both refuse whatever two servers might read differently.
package sniff

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"sbx/allowlists"
)

const (
	// MaxHeaderBytes is the size of the largest request header.
	MaxHeaderBytes = 64 << 10

	// Delay is how long a client may take to show that it speaks HTTP. One that
	// does has its request ready before it connects.
	Delay = 200 * time.Millisecond
)

var (
	// ErrBadHello is wrapped by the error for a malformed or ambiguous ClientHello.
	ErrBadHello = errors.New("closed because the TLS ClientHello cannot be checked")

	// ErrBadHTTP is wrapped by the error for a malformed or ambiguous request.
	ErrBadHTTP = errors.New("closed because the HTTP request cannot be checked")
)

// badHello and badHTTP take a fixed text, since the log must hold none of a client's bytes.
func badHello(why string) error { return fmt.Errorf("%w: %s", ErrBadHello, why) }
func badHTTP(why string) error  { return fmt.Errorf("%w: %s", ErrBadHTTP, why) }

// A Filter inspects the start of one direction of a connection.
type Filter interface {
	// Feed takes the next chunk, which it must not keep, and returns what may
	// be sent now. Once done, it holds nothing and is not called again.
	Feed(chunk []byte) (send []byte, done bool, err error)

	// End is called if the bytes run out first.
	End() (send []byte, err error)

	// Skippable reports whether the bytes that have arrived so far may be sent
	// without being fed.
	Skippable() bool
}

// StartsTLS reports whether a connection's first bytes begin a TLS handshake.
func StartsTLS(start []byte) bool { return len(start) > 0 && start[0] == recordHandshake }

// StartsHTTP2 reports whether a connection's first bytes begin HTTP/2's preface.
func StartsHTTP2(start []byte) bool { return bytes.HasPrefix(start, []byte(http2Preface)) }

// StartsHTTP1 reports whether a connection's first bytes begin an HTTP/1
// request, and whether there are enough of them to know.
func StartsHTTP1(start []byte) (yes, known bool) {
	line, _, whole := bytes.Cut(bytes.TrimLeft(start, blanks), []byte("\n"))
	if !whole {
		return false, !mayBeRequestLine(line) || len(line) > MaxHeaderBytes
	}
	request, ok := parseRequestLine(string(line))
	return ok && request.method != HTTP2Method, true
}

// ParseServerName returns the target that a TLS server name stands for on port.
func ParseServerName(name string, port uint16) (allowlists.Target, error) {
	target, err := allowlists.ParseTarget(net.JoinHostPort(name, strconv.Itoa(int(port))), 0)
	if err != nil || strings.ContainsFunc(name, notVisibleASCII) {
		return allowlists.Target{}, badHello("its server name is not a host name")
	}
	return target, nil
}

// ParseHost returns the target that a request's host stands for on port. Its own
// port is ignored, since the request goes where its connection does.
func ParseHost(host string, port uint16) (allowlists.Target, error) {
	target, err := allowlists.ParseTarget(host, port)
	if err != nil || strings.ContainsFunc(host, notVisibleASCII) {
		return allowlists.Target{}, badHTTP("its host is not a host name")
	}
	return target.WithPort(port), nil
}

// notVisibleASCII finds what must not be in a name on the wire. A rule may be
// spelt in Unicode, but the origin takes the bytes as they are, and so would
// not see the name that was checked.
func notVisibleASCII(r rune) bool { return r <= ' ' || r > '~' }
