package sniff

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

// A HelloFilter is the Filter on a client's bytes. It holds back each ClientHello
// until it is whole and its server name is checked.
//
// An origin may ask for a second hello, and some then take the name from that
// one. So the filter follows the client's records until the origin has accepted
// the first hello, or the second has been checked too.
type HelloFilter struct {
	port  uint16
	check func(name allowlists.Target) error

	accepted atomic.Bool // set by helloReply

	held    []byte // read and not yet sent
	scanned int    // how much of held is whole records that were looked at
	hello   []byte // the hello so far, without record headers
	checked int    // how many hellos have passed
	off     bool   // a HostFilter has found another protocol
}

// NewHelloFilter returns a filter that calls check with each server name, on port.
// An error from check ends the connection.
func NewHelloFilter(port uint16, check func(name allowlists.Target) error) *HelloFilter {
	return &HelloFilter{port: port, check: check}
}

// Replies returns the filter through which the origin's bytes must pass.
func (f *HelloFilter) Replies() Filter { return &helloReply{hellos: f} }

// Skippable implements Filter.
func (f *HelloFilter) Skippable() bool { return false }

// Feed implements Filter.
func (f *HelloFilter) Feed(chunk []byte) (send []byte, done bool, err error) {
	if f.off || len(f.held) == 0 && (!isRecordType(chunk[0]) || f.satisfied()) {
		return chunk, true, nil
	}
	f.held = append(f.held, chunk...)
	cleared := 0
	for !f.satisfied() {
		rest := f.held[f.scanned:]
		size, verdict := f.classify(rest)
		switch {
		case verdict == incomplete:
			send, f.held = f.held[:cleared], f.held[cleared:]
			f.scanned -= cleared
			return send, false, nil
		case verdict == malformed, verdict == notTLS && len(f.hello) > 0:
			return nil, false, badHello("it has a record that does not belong")
		case verdict == notTLS:
			return f.open()
		}
		if f.scanned += size; f.scanned-cleared > maxHeld {
			return nil, false, badHello("it is too large")
		}
		if rest[0] == recordHandshake {
			if err := f.assemble(rest[recordHeaderSize:size]); err != nil {
				return nil, false, err
			}
		}
		if f.checked > 0 && len(f.hello) == 0 {
			cleared = f.scanned
		}
	}
	return f.open()
}

func (f *HelloFilter) satisfied() bool {
	return f.checked == 2 || f.checked == 1 && len(f.hello) == 0 && f.accepted.Load()
}

func (f *HelloFilter) open() (send []byte, done bool, err error) {
	send, f.held = f.held, nil
	return send, true, nil
}

// End implements Filter.
func (f *HelloFilter) End() ([]byte, error) {
	if len(f.held) >= recordHeaderSize {
		return nil, errHelloCutShort
	}
	return f.held, nil // too short to name anything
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
// a record's version, so the filter does too. The version only tells broken TLS
// from another protocol that happens to begin with a record type.
func (f *HelloFilter) classify(b []byte) (size int, verdict recordVerdict) {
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
		fits = fits && (f.checked > 0 || length <= alertSize) // early data follows a hello
	case len(f.hello) == 0 && length > 0 && len(body) > 0:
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
func (f *HelloFilter) assemble(fragment []byte) error {
	f.hello = append(f.hello, fragment...)
	if len(f.hello) < handshakeHeaderSize {
		return nil
	}
	length, body := bigEndian(f.hello[1:handshakeHeaderSize]), f.hello[handshakeHeaderSize:]
	switch {
	case length > maxHello:
		return badHello("it is too large")
	case len(body) < length:
		return nil
	case len(body) > length:
		return badHello("another message follows it in the same record")
	}
	f.hello = nil
	f.checked++

	name, err := serverName(body)
	if err != nil || name == "" {
		return err
	}
	target, err := ParseServerName(name, f.port)
	if err != nil {
		return err
	}
	return f.check(target)
}

// helloReply is the filter on an origin's bytes. It holds nothing back, and
// tells the HelloFilter if they begin with anything but a HelloRetryRequest.
type helloReply struct {
	hellos *HelloFilter
	seen   []byte
}

func (r *helloReply) Feed(chunk []byte) (send []byte, done bool, err error) {
	const limit = 512 // enough for the random, even at one byte a record
	r.seen = append(r.seen, chunk[:min(len(chunk), limit-len(r.seen))]...)
	retry, known := asksForRetry(r.seen)
	if known && !retry {
		r.hellos.accepted.Store(true)
	}
	return chunk, known || len(r.seen) == limit, nil
}

func (r *helloReply) End() ([]byte, error) { return nil, nil }
func (r *helloReply) Skippable() bool      { return false }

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
