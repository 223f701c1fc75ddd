package secrets

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
)

// The parts of a WebSocket frame's first two bytes (RFC 6455, 5.2).
const (
	wsFinal    = 0x80
	wsReserved = 0x70
	wsOpcode   = 0x0f
	wsControl  = 0x08
	wsMasked   = 0x80

	wsMaxShort = 125 // also the limit of a control frame
	wsLength16 = 126
	wsLength64 = 127

	wsMaxPiece = 1 << 20 // a longer frame is passed on as fragments
)

var errBadFrame = errors.New("the origin sent a WebSocket frame that cannot be searched for secrets")

// ScrubFrames returns the frames that a WebSocket's origin sends, scrubbed also
// across the fragments of a message.
func (s *Set) ScrubFrames(origin io.Reader) io.Reader {
	return &frameScrubber{origin: bufio.NewReader(origin), message: scrubber{set: s}}
}

type frameScrubber struct {
	origin  *bufio.Reader
	message scrubber

	first byte   // of the frame that is being read
	left  uint64 // of its payload
	piece []byte

	ready bytes.Buffer
	err   error
}

func (f *frameScrubber) Read(p []byte) (int, error) {
	if f.ready.Len() == 0 && f.err == nil {
		f.err = f.advance()
	}
	if f.ready.Len() == 0 {
		return 0, f.err
	}
	return f.ready.Read(p)
}

// advance makes one frame ready.
func (f *frameScrubber) advance() error {
	if f.left == 0 {
		if err := f.readHeader(); err != nil {
			return err
		}
	}
	n := int(min(f.left, wsMaxPiece))
	f.piece = slices.Grow(f.piece[:0], n)[:n]
	if _, err := io.ReadFull(f.origin, f.piece); err != nil {
		return err
	}
	f.left -= uint64(n)

	switch {
	case f.first&wsControl != 0: // may come between fragments, and is no part of their message
		payload, _ := f.message.set.matcher().replace(nil, f.piece, false)
		f.write(f.first, payload[:min(len(payload), wsMaxShort)])
	case f.left > 0:
		f.write(f.first&^wsFinal, f.message.next(f.piece, true))
		f.first &^= wsOpcode // the rest continues it
	default:
		f.write(f.first, f.message.next(f.piece, f.first&wsFinal == 0))
	}
	return nil
}

func (f *frameScrubber) readHeader() error {
	var start [2]byte
	if _, err := io.ReadFull(f.origin, start[:]); err != nil {
		return err
	}
	first, length := start[0], start[1]
	if first&wsReserved != 0 || length&wsMasked != 0 || first&wsControl != 0 && length > wsMaxShort {
		return errBadFrame
	}
	long := [8]byte{7: length}
	var rest []byte
	switch length {
	case wsLength16:
		rest = long[6:]
	case wsLength64:
		rest = long[:]
	}
	_, err := io.ReadFull(f.origin, rest)
	f.first, f.left = first, binary.BigEndian.Uint64(long[:])
	return err
}

func (f *frameScrubber) write(first byte, payload []byte) {
	header := append(f.ready.AvailableBuffer(), first)
	switch n := len(payload); {
	case n <= wsMaxShort:
		header = append(header, byte(n))
	case n <= math.MaxUint16:
		header = binary.BigEndian.AppendUint16(append(header, wsLength16), uint16(n))
	default:
		header = binary.BigEndian.AppendUint64(append(header, wsLength64), uint64(n))
	}
	f.ready.Write(header)
	f.ready.Write(payload)
}
