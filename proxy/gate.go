package proxy

import (
	"errors"
	"sync/atomic"

	"sbx/allowlists"
)

// From RFC 8446, sections 4 and 5.1.
const (
	recordChangeCipherSpec = 20
	recordAlert            = 21
	recordHandshake        = 22
	recordHeartbeat        = 24

	clientHello = 1
	serverHello = 2

	recordHeaderSize    = 5
	maxRecord           = 1<<14 + 2048
	handshakeHeaderSize = 4
	randomSize          = 32

	// retryRandom is the random of a ServerHello that is a HelloRetryRequest.
	retryRandom = "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91" +
		"\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"
)

const (
	maxHello = 64 << 10  // crypto/tls takes no more either
	maxHeld  = 128 << 10 // with record headers, and records before the hello
)

var errHelloCutShort = errors.New("the client closed in the middle of a TLS handshake")

// helloGate is the filter on a client's bytes. It holds back each ClientHello
// until it is whole and its server name is checked.
//
// An origin may ask for a second hello, and some then take the name from that
// one. So the gate follows the client's records until the origin has accepted
// the first hello, or the second has been checked too.
type helloGate struct {
	port  uint16
	check func(name allowlists.Target) error

	accepted atomic.Bool // set by helloReply

	held    []byte // read and not yet sent
	scanned int    // how much of held is whole records that were looked at
	hello   []byte // the hello so far, without record headers
	checked int    // how many hellos have passed
}

func (g *helloGate) feed(chunk []byte) (send []byte, done bool, err error) {
	if len(g.held) == 0 && (!isRecordType(chunk[0]) || g.satisfied()) {
		return chunk, true, nil
	}
	g.held = append(g.held, chunk...)
	cleared := 0
	for !g.satisfied() {
		rest := g.held[g.scanned:]
		size, verdict := g.classify(rest)
		switch {
		case verdict == incomplete:
			send, g.held = g.held[:cleared], g.held[cleared:]
			g.scanned -= cleared
			return send, false, nil
		case verdict == malformed, verdict == notTLS && len(g.hello) > 0:
			return nil, false, badHello("it has a record that does not belong")
		case verdict == notTLS:
			return g.open()
		}
		if g.scanned += size; g.scanned-cleared > maxHeld {
			return nil, false, badHello("it is too large")
		}
		if rest[0] == recordHandshake {
			if err := g.assemble(rest[recordHeaderSize:size]); err != nil {
				return nil, false, err
			}
		}
		if g.checked > 0 && len(g.hello) == 0 {
			cleared = g.scanned
		}
	}
	return g.open()
}

func (g *helloGate) satisfied() bool {
	return g.checked == 2 || g.checked == 1 && len(g.hello) == 0 && g.accepted.Load()
}

func (g *helloGate) open() (send []byte, done bool, err error) {
	send, g.held = g.held, nil
	return send, true, nil
}

func (g *helloGate) end() ([]byte, error) {
	if len(g.held) >= recordHeaderSize {
		return nil, errHelloCutShort
	}
	return g.held, nil // too short to name anything
}

type recordVerdict int

const (
	whole recordVerdict = iota
	incomplete
	notTLS
	malformed
)

func isRecordType(b byte) bool { return b >= recordChangeCipherSpec && b <= recordHeartbeat }

// classify looks at the record that b starts with.
//
// Servers skip empty records and warning alerts before a hello, and some ignore
// a record's version, so the gate does too. The version only tells broken TLS
// from another protocol that happens to begin with a record type.
func (g *helloGate) classify(b []byte) (size int, verdict recordVerdict) {
	if len(b) > 0 && !isRecordType(b[0]) {
		return 0, notTLS
	}
	if len(b) < recordHeaderSize {
		return 0, incomplete
	}
	length, body := bigEndian(b[3:recordHeaderSize]), b[recordHeaderSize:]
	fits := length <= maxRecord
	switch {
	case b[0] != recordHandshake:
		const alertSize = 2
		fits = fits && (g.checked > 0 || length <= alertSize) // early data follows a hello
	case len(g.hello) == 0 && length > 0 && len(body) > 0:
		fits = fits && body[0] == clientHello
	}
	switch {
	case !fits && b[1] == 3:
		return 0, malformed
	case !fits:
		return 0, notTLS
	case len(body) < length:
		return 0, incomplete
	}
	return recordHeaderSize + length, whole
}

// assemble adds a fragment to the hello, and checks the hello once it is whole.
func (g *helloGate) assemble(fragment []byte) error {
	g.hello = append(g.hello, fragment...)
	if len(g.hello) < handshakeHeaderSize {
		return nil
	}
	length, body := bigEndian(g.hello[1:handshakeHeaderSize]), g.hello[handshakeHeaderSize:]
	switch {
	case length > maxHello:
		return badHello("it is too large")
	case len(body) < length:
		return nil
	case len(body) > length:
		return badHello("another message follows it in the same record")
	}
	g.hello = nil
	g.checked++

	name, err := serverName(body)
	if err != nil || name == "" {
		return err
	}
	target, err := serverNameTarget(name, g.port)
	if err != nil {
		return err
	}
	return g.check(target)
}

// helloReply is the filter on an origin's bytes. It holds nothing back, and
// tells the gate if they begin with anything but a HelloRetryRequest.
type helloReply struct {
	gate *helloGate
	seen []byte
}

func (r *helloReply) feed(chunk []byte) (send []byte, done bool, err error) {
	const limit = 512 // enough for the random, even at one byte a record
	r.seen = append(r.seen, chunk[:min(len(chunk), limit-len(r.seen))]...)
	retry, known := asksForRetry(r.seen)
	if known && !retry {
		r.gate.accepted.Store(true)
	}
	return chunk, known || len(r.seen) == limit, nil
}

func (r *helloReply) end() ([]byte, error) { return nil, nil }

// asksForRetry reports whether an origin's first bytes are a HelloRetryRequest,
// and whether there are enough of them to know.
func asksForRetry(b []byte) (retry, known bool) {
	const randomStart = handshakeHeaderSize + 2
	var message []byte
	for len(b) > 0 {
		if b[0] != recordHandshake && b[0] != recordAlert {
			return false, true
		}
		if len(b) < recordHeaderSize {
			break
		}
		end := min(len(b), recordHeaderSize+bigEndian(b[3:recordHeaderSize]))
		if b[0] == recordHandshake {
			message = append(message, b[recordHeaderSize:end]...)
		}
		if len(message) >= randomStart+randomSize {
			return message[0] == serverHello && string(message[randomStart:][:randomSize]) == retryRandom, true
		}
		b = b[end:]
	}
	return false, false
}
