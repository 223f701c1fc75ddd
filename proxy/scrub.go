package proxy

import (
	"errors"
	"io"
	"net/http"
	"strings"
)

// scrubText returns text with placeholders in the place of secrets.
func (v *vault) scrubText(text string) string {
	if v == nil {
		return text
	}
	scrubbed, _ := v.matcher().replace(nil, []byte(text), false)
	return string(scrubbed)
}

// scrubError is for errors of reading, which may quote what the origin sent.
func (v *vault) scrubError(err error) error {
	if text := v.scrubText(err.Error()); text != err.Error() {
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

// scrubResponse makes resp free of secrets, without waiting for its body. That
// of a 101 is left for scrubFrames. After an error resp must not be passed on.
func (v *vault) scrubResponse(resp *http.Response) error {
	if v == nil {
		return nil
	}
	resp.Status = v.scrubText(resp.Status)
	v.scrubHeader(resp.Header)
	v.scrubHeader(resp.Trailer)
	resp.Header.Del("Accept-Ranges")
	if resp.Request != nil {
		v.cookies.note(resp.Request.URL.Hostname(), resp.Header)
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
	decoded, err := decodeBody(&trailerScrubber{v, resp, resp.Body}, resp.Header["Content-Encoding"])
	if err != nil {
		return err
	}
	// The length is unknown until the end, and the digests are of other bytes.
	for _, name := range []string{"Content-Length", "Content-Encoding", "Content-MD5", "Content-Digest", "Repr-Digest", "Digest"} {
		resp.Header.Del(name)
	}
	resp.ContentLength = -1
	resp.Body = &scrubReader{scrubber: scrubber{vault: v}, body: resp.Body, from: decoded, framed: isFramed(resp.Header.Get("Content-Type"))}
	return nil
}

func (v *vault) scrubHeader(h http.Header) {
	for name, values := range h {
		if v.inHeaderName(name) {
			delete(h, name)
			continue
		}
		for i, value := range values {
			values[i] = v.scrubText(value)
		}
	}
}

// inHeaderName ignores case, which net/http has changed in a name.
func (v *vault) inHeaderName(name string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	for value := range v.known {
		if len(value) <= len(name) && strings.Contains(strings.ToLower(name), strings.ToLower(value)) {
			return true
		}
	}
	return false
}

// A trailerScrubber reads a body, whose last Read fills in the trailer.
type trailerScrubber struct {
	vault *vault
	resp  *http.Response
	body  io.Reader
}

func (t *trailerScrubber) Read(p []byte) (int, error) {
	n, err := t.body.Read(p)
	if err != nil {
		t.vault.scrubHeader(t.resp.Trailer)
	}
	return n, err
}
