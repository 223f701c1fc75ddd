package secrets

import (
	"crypto/sha256"
	"net/http"
	"strings"
	"sync"
)

const maxCookies = 4096

// knownCookies remembers which cookies each host has set. Any other may be
// somebody else's login, and the request does as well without it.
type knownCookies struct {
	mu   sync.Mutex
	seen map[[sha256.Size]byte]bool
}

func cookieKey(host, pair string) [sha256.Size]byte {
	return sha256.Sum256([]byte(host + " " + strings.TrimSpace(pair)))
}

// record adds the cookies that a response sets.
func (c *knownCookies) record(host string, h http.Header) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, line := range h["Set-Cookie"] {
		if c.seen == nil || len(c.seen) >= maxCookies {
			c.seen = map[[sha256.Size]byte]bool{}
		}
		pair, _, _ := strings.Cut(line, ";")
		c.seen[cookieKey(host, pair)] = true
	}
}

// filter takes from a request the cookies that host has not set.
func (c *knownCookies) filter(host string, h http.Header) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var kept []string
	for pair := range strings.SplitSeq(strings.Join(h["Cookie"], ";"), ";") {
		if c.seen[cookieKey(host, pair)] {
			kept = append(kept, strings.TrimSpace(pair))
		}
	}
	h.Del("Cookie")
	if len(kept) > 0 {
		h.Set("Cookie", strings.Join(kept, "; "))
	}
}
