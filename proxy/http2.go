package proxy

import (
	"cmp"
	"io"
	"strings"

	"golang.org/x/net/http2/hpack"
)

// From RFC 9113, sections 3.4, 4.1 and 6.
const (
	http2Method      = "PRI"
	http2Preface     = http2Method + " * HTTP/2.0\r\n"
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
func (g *hostGate) http2(start requestLine) error {
	rest, err := g.hold(len(http2PrefaceRest))
	if err != nil {
		return err
	}
	if start.target != "*" || start.version != "HTTP/2.0" || string(rest) != http2PrefaceRest {
		return badHTTP("its HTTP/2 preface is malformed")
	}
	g.reply.stop()

	var refused error
	decoder := hpack.NewDecoder(initialTableSize, func(field hpack.HeaderField) {
		if refused == nil && (field.Name == ":authority" || strings.EqualFold(field.Name, "host")) {
			refused = g.checkAll(field.Value)
		}
	})
	decoder.SetAllowedMaxDynamicTableSize(maxHeaderBytes)
	decoder.SetMaxStringLength(maxHeaderBytes)

	for {
		if err := g.release(); err != nil {
			return err
		}
		block, err := g.frame()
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
func (g *hostGate) frame() (block []byte, err error) {
	for want := byte(frameHeaders); ; want = frameContinuation {
		header, err := g.hold(frameHeaderSize)
		if err != nil {
			return nil, err
		}
		length, kind, flags := bigEndian(header[:3]), header[3], header[4]
		switch {
		case kind == want:
		case want == frameContinuation || kind == frameContinuation:
			return nil, badHTTP("its HTTP/2 frames are out of order")
		default:
			return nil, g.stream(int64(length))
		}
		payload, err := g.hold(length)
		if err != nil {
			return nil, err
		}
		c, padding := cursor{payload, new(bool)}, 0
		if kind == frameHeaders && flags&flagPadded != 0 {
			padding = c.number(1)
		}
		if kind == frameHeaders && flags&flagPriority != 0 {
			c.take(prioritySize)
		}
		if *c.short || padding > len(c.rest) {
			return nil, badHTTP("its HTTP/2 header is malformed")
		}
		if block = append(block, c.rest[:len(c.rest)-padding]...); flags&flagEndHeaders != 0 {
			return block, nil
		}
	}
}

// hold reads and holds n bytes.
func (g *hostGate) hold(n int) ([]byte, error) {
	if len(g.held)+n > maxHeaderBytes {
		return nil, badHTTP("its header is too large")
	}
	b := make([]byte, n)
	_, err := io.ReadFull(g.in, b)
	g.held = append(g.held, b...)
	return b, err
}
