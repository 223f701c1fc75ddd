package secrets

import (
	"errors"
	"io"
	"net/http"
	"strings"
)

// ScrubText returns text with placeholders in the place of secrets.
func (s *Set) ScrubText(text string) string {
	if s == nil {
		return text
	}
	scrubbed, _ := s.matcher().replace(nil, []byte(text), false)
	return string(scrubbed)
}

// ScrubError returns err, or a scrubbed copy if its text holds a secret's value.
func (s *Set) ScrubError(err error) error {
	if err == nil {
		return nil
	}
	if text := s.ScrubText(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}

// askForScrubbable takes from a request what would make a value unrecognisable
// in the response. With ranges, it could be fetched in pieces.
func askForScrubbable(h http.Header) {
	coding := "identity"
	if strings.Contains(strings.Join(h["Accept-Encoding"], ","), "gzip") {
		coding = "gzip"
	}
	for _, name := range []string{"Range", "If-Range", "Request-Range", "Accept-Charset", "Available-Dictionary", "Grpc-Accept-Encoding", "Sec-WebSocket-Extensions"} {
		h.Del(name)
	}
	h.Set("Accept-Encoding", coding)
}

// ScrubResponse makes the response of a host that s covers free of secrets, without
// waiting for its body. That of a 101 is left for ScrubFrames. After an error resp
// must not be passed on.
//
// uploading, if not nil, reports whether the client is still sending. An origin
// that pauses may then be waiting for it, so less is held back.
func (s *Set) ScrubResponse(resp *http.Response, uploading func() bool) error {
	resp.Status = s.ScrubText(resp.Status)
	s.scrubHeader(resp.Header)
	s.scrubHeader(resp.Trailer)
	resp.Header.Del("Accept-Ranges")
	if resp.Request != nil {
		s.cookies.record(resp.Request.URL.Hostname(), resp.Header)
	}
	switch {
	case resp.StatusCode == http.StatusSwitchingProtocols:
		if resp.Header.Get("Sec-WebSocket-Extensions") != "" {
			return errors.New("the origin chose a WebSocket extension that was not offered, so its messages cannot be searched for secrets")
		}
		return nil
	case resp.Body == nil || resp.Body == http.NoBody || resp.Request != nil && resp.Request.Method == http.MethodHead:
		return nil
	}
	decoded, err := decodeBody(&trailerScrubber{s, resp, resp.Body}, resp.Header["Content-Encoding"])
	if err != nil {
		return err
	}
	// The length is unknown until the end, and the digests are of other bytes.
	for _, name := range []string{"Content-Length", "Content-Encoding", "Content-MD5", "Content-Digest", "Repr-Digest", "Digest"} {
		resp.Header.Del(name)
	}
	resp.ContentLength = -1
	resp.Body = &scrubReader{
		scrubber: scrubber{set: s}, body: resp.Body, from: decoded,
		framed: isFramed(resp.Header.Get("Content-Type")), uploading: uploading,
	}
	return nil
}

func (s *Set) scrubHeader(h http.Header) {
	for name, values := range h {
		if s.inHeaderName(name) {
			delete(h, name)
			continue
		}
		for i, value := range values {
			values[i] = s.ScrubText(value)
		}
	}
}

// inHeaderName ignores case, which net/http has changed in a name.
func (s *Set) inHeaderName(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for value := range s.known {
		if len(value) <= len(name) && strings.Contains(strings.ToLower(name), strings.ToLower(value)) {
			return true
		}
	}
	return false
}

// A trailerScrubber reads a body, whose last Read fills in the trailer.
type trailerScrubber struct {
	set  *Set
	resp *http.Response
	body io.Reader
}

func (t *trailerScrubber) Read(p []byte) (int, error) {
	n, err := t.body.Read(p)
	if err != nil {
		t.set.scrubHeader(t.resp.Trailer)
	}
	return n, err
}
