package secrets

import (
	"bufio"
	"bytes"
	"net/http"
	"strings"
	"sync"

	"sbx/allowlists"
)

// overlap is how much of two chunks is searched for a placeholder that spans them.
const overlap = 512

// A Watcher looks for a placeholder in bytes that go to a host whose secret it
// is not. A nil Watcher finds nothing.
type Watcher struct {
	set    *Set
	target allowlists.Target

	mu   sync.Mutex
	tail []byte
	name string
}

// Watch returns a Watcher for one request or connection to target.
func (s *Set) Watch(target allowlists.Target, secure bool) *Watcher {
	if s == nil {
		return nil
	}
	return &Watcher{set: s, target: s.owner(target, secure)}
}

// Misdirected names a secret of another host whose placeholder is in the header
// or URL of r, a request to target.
func (s *Set) Misdirected(target allowlists.Target, secure bool, r *http.Request) (name string) {
	return s.misdirectedInRequest(s.owner(target, secure), r)
}

// Scan searches the next bytes.
func (w *Watcher) Scan(chunk []byte) {
	if w == nil || len(chunk) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.name != "" {
		return
	}
	w.tail = append(w.tail, chunk[:min(len(chunk), overlap)]...)
	if w.name = w.set.misdirectedIn(w.target, w.tail); w.name == "" && len(chunk) > overlap {
		w.name = w.set.misdirectedIn(w.target, chunk)
		w.tail = append(w.tail[:0], chunk[len(chunk)-overlap:]...)
	}
	w.tail = append(w.tail[:0], w.tail[max(0, len(w.tail)-overlap):]...)
}

// ScanHeader is Scan for the start of a request, which may have Basic credentials.
func (w *Watcher) ScanHeader(start []byte) {
	if w.Scan(start); w == nil || w.Found() != "" {
		return
	}
	if r, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(start))); err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.name = w.set.misdirectedInRequest(w.target, r)
	}
}

// Found returns the name of the first secret whose placeholder was seen.
func (w *Watcher) Found() string {
	if w == nil {
		return ""
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.name
}

// misdirectedInRequest names a secret of another host whose placeholder is in r's header or URL.
func (s *Set) misdirectedInRequest(t allowlists.Target, r *http.Request) (name string) {
	if s == nil {
		return ""
	}
	texts := []string{r.RequestURI, r.URL.String(), r.URL.Path, unescapeQuery(r.URL.RawQuery)}
	for header, values := range r.Header {
		texts = append(append(texts, header), values...)
		for _, value := range values {
			if c := parseCredential(value); c.basic {
				texts = append(texts, c.user, c.password)
			}
		}
	}
	return s.misdirectedIn(t, []byte(strings.Join(texts, "\n")))
}

// misdirectedIn names a secret of another host whose placeholder is in chunk.
func (s *Set) misdirectedIn(t allowlists.Target, chunk []byte) (name string) {
	for _, secret := range s.secrets {
		if secret.Placeholder != "" && bytes.Contains(chunk, []byte(secret.Placeholder)) {
			if _, ours := s.secretFor(t, secret.Placeholder); !ours {
				return secret.Name
			}
		}
	}
	return ""
}
