package secrets

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"time"
)

// pauseDelay is how long the origin of a two-way stream must be silent before it
// is taken to wait for the client.
const pauseDelay = 25 * time.Millisecond

// A message of gRPC or Connect starts with a byte of flags and a 32-bit length.
const (
	messageHeaderSize = 5
	maxMessagePiece   = 1 << 20 // a longer message is passed on in pieces, and keeps its length
)

// A scrubber scrubs a stream that comes in chunks. It asks the Set anew for
// each, since a secret may be renewed while the stream lasts.
type scrubber struct {
	set       *Set
	held, out []byte
	ahead     []byte // what pause has returned of held
}

// next returns what may be sent now. It is valid until the next call.
func (s *scrubber) next(chunk []byte, more bool) []byte {
	if len(s.held) > 0 {
		s.held = append(s.held, chunk...)
		chunk = s.held
	}
	var held []byte
	s.out, held = s.set.matcher().replace(s.out[:0], chunk, more)
	s.held = append(s.held[:0], held...)
	sent := commonPrefix(s.out, s.ahead)
	if s.ahead = s.ahead[sent:]; sent < len(s.out) {
		s.ahead = nil
	}
	return s.out[sent:]
}

// pause returns what may be sent of the held word, when the origin waits for the
// client. The word stays held too, so a value that goes on later is still found.
func (s *scrubber) pause() []byte {
	m := s.set.matcher()
	out, _ := m.replace(nil, s.held[:m.unfinished(s.held)], false)
	sent := commonPrefix(out, s.ahead)
	if sent < len(out) {
		s.ahead = out
	}
	return out[sent:]
}

func commonPrefix[T string | []byte](a, b T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// A scrubReader scrubs a body. If that breaks off, what was held back is lost:
// it may be most of a secret.
type scrubReader struct {
	scrubber
	body io.Closer
	from io.Reader

	framed    bool        // the body is a series of messages
	uploading func() bool // reports whether the client is still sending; optional

	left    int64     // of the message that is being read
	pending chan read // set while a read of from is under way

	ready []byte
	err   error
}

type read struct {
	chunk []byte
	err   error
}

// isFramed reports whether a content type is one of gRPC's or Connect's binary streams.
func isFramed(contentType string) bool {
	kind, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	kind, _, _ = strings.Cut(kind, "+")
	return kind == "application/grpc" || kind == "application/grpc-web" || kind == "application/connect"
}

func (r *scrubReader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && len(p) > 0 {
		switch {
		case r.err != nil:
			return 0, r.err
		case r.framed:
			r.ready = r.readMessage()
		case r.pending != nil:
			r.ready = r.take(<-r.pending)
		case len(r.held) > 0 && r.uploading != nil && r.uploading():
			r.ready = r.readOrPause()
		default:
			n, err := r.from.Read(p)
			r.ready = r.take(read{p[:n], err})
		}
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

// Close waits for a read that is under way, which may still fill in the trailer.
func (r *scrubReader) Close() error {
	err := r.body.Close()
	if r.pending != nil {
		<-r.pending
		r.pending = nil
	}
	return err
}

// take scrubs the result of a read.
func (r *scrubReader) take(got read) []byte {
	if r.pending = nil; got.err != nil {
		r.err = r.set.ScrubError(got.err)
	}
	return r.next(got.chunk, got.err != io.EOF) //nolint:errorlint // a wrapped EOF is a body that broke off
}

// readOrPause leaves its read pending if the origin is silent.
func (r *scrubReader) readOrPause() []byte {
	done := make(chan read, 1)
	r.pending = done
	go func() {
		chunk := make([]byte, 32<<10)
		n, err := r.from.Read(chunk)
		done <- read{chunk[:n], err}
	}()
	select {
	case got := <-done:
		return r.take(got)
	case <-time.After(pauseDelay):
		return r.pause()
	}
}

// readMessage scrubs one message, and corrects its length. Its end counts only as
// a pause, since a client may get an origin to claim this framing falsely.
func (r *scrubReader) readMessage() []byte {
	var in bytes.Buffer
	whole := false
	if r.left == 0 {
		if _, err := io.CopyN(&in, r.from, messageHeaderSize); err != nil {
			return r.take(read{in.Bytes(), err})
		}
		r.left = int64(binary.BigEndian.Uint32(in.Bytes()[1:]))
		whole = r.left <= maxMessagePiece && !r.holding()
	}
	n, err := io.CopyN(&in, r.from, min(r.left, maxMessagePiece))
	r.left -= n
	out := r.take(read{in.Bytes(), err})
	if err != nil || r.left > 0 {
		return out
	}
	out = append(out, r.pause()...)
	if whole && !r.holding() && bytes.HasPrefix(out, in.Bytes()[:messageHeaderSize]) {
		binary.BigEndian.PutUint32(out[1:], uint32(len(out)-messageHeaderSize))
	}
	return out
}

// holding reports whether pause keeps something back.
func (s *scrubber) holding() bool { return s.set.matcher().unfinished(s.held) < len(s.held) }
