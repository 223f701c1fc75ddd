package sniff

import (
	"cmp"
	"io"
	"strings"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/net/http2/hpack"
)

// HTTP2Method is the method that HTTP/2's preface seems to have, if read as HTTP/1.
const HTTP2Method = "PRI"

// From RFC 9113, sections 3.4, 4.1 and 6.
const (
	http2Preface     = HTTP2Method + " * HTTP/2.0\r\n"
	http2PrefaceRest = "\r\nSM\r\n\r\n"
	frameHeaderSize  = 9

	frameHeaders      = 1
	frameContinuation = 9

	flagEndHeaders = 0x04
	flagPadded     = 0x08
	flagPriority   = 0x20
	prioritySize   = 5

	initialTableSize = 4096
)

// http2 carries HTTP/2 without TLS, as gRPC sends it, until the bytes end.
func (f *HostFilter) http2(start requestLine) error {
	rest, err := f.hold(len(http2PrefaceRest))
	if err != nil {
		return err
	}
	if start.target != "*" || start.version != "HTTP/2.0" || string(rest) != http2PrefaceRest {
		return badHTTP("its HTTP/2 preface is malformed")
	}
	f.reply.stop()

	var refused error
	decoder := hpack.NewDecoder(initialTableSize, func(field hpack.HeaderField) {
		if refused == nil && (field.Name == ":authority" || strings.EqualFold(field.Name, "host")) {
			refused = f.checkAll(field.Value)
		}
	})
	decoder.SetAllowedMaxDynamicTableSize(MaxHeaderBytes)
	decoder.SetMaxStringLength(MaxHeaderBytes)

	for {
		if err := f.release(); err != nil {
			return err
		}
		block, err := f.frame()
		if err != nil {
			return err
		}
		if _, err := decoder.Write(block); cmp.Or(err, decoder.Close()) != nil {
			return cmp.Or(refused, badHTTP("its HTTP/2 header is malformed"))
		}
		if refused != nil {
			return refused
		}
	}
}

// frame streams the next frame, unless it starts a header. Then it holds all
// the frames of that header, and returns it.
func (f *HostFilter) frame() (block []byte, err error) {
	for want := byte(frameHeaders); ; want = frameContinuation {
		header, err := f.hold(frameHeaderSize)
		if err != nil {
			return nil, err
		}
		length, kind, flags := bigEndian(header[:3]), header[3], header[4]
		switch {
		case kind == want:
		case want == frameContinuation || kind == frameContinuation:
			return nil, badHTTP("its HTTP/2 frames are out of order")
		default:
			return nil, f.stream(int64(length))
		}
		payload, err := f.hold(length)
		if err != nil {
			return nil, err
		}
		fragment, ok := payload, true
		if kind == frameHeaders {
			fragment, ok = headerFragment(payload, flags)
		}
		if !ok {
			return nil, badHTTP("its HTTP/2 header is malformed")
		}
		if block = append(block, fragment...); flags&flagEndHeaders != 0 {
			return block, nil
		}
	}
}

// headerFragment takes the padding and the priority off the payload of a HEADERS frame.
func headerFragment(payload cryptobyte.String, flags byte) (fragment []byte, ok bool) {
	var padding uint8
	if flags&flagPadded != 0 && !payload.ReadUint8(&padding) ||
		flags&flagPriority != 0 && !payload.Skip(prioritySize) ||
		int(padding) > len(payload) {
		return nil, false
	}
	return payload[:len(payload)-int(padding)], true
}

// hold reads and holds n bytes.
func (f *HostFilter) hold(n int) ([]byte, error) {
	if len(f.held)+n > MaxHeaderBytes {
		return nil, badHTTP("its header is too large")
	}
	b := make([]byte, n)
	_, err := io.ReadFull(f.in, b)
	f.held = append(f.held, b...)
	return b, err
}
