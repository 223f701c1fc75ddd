package proxy

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"sbx/allowlists"
)

// A Secret is a credential that a sandbox may use and cannot read. It does not
// allow its hosts.
type Secret struct {
	Name        string
	Placeholder string               // what the sandbox holds in its place
	Hosts       []allowlists.Pattern // one that states no port means 443 only

	// Value returns the current value. It is called for each request, from many
	// goroutines, so it must be quick. Its errors must not quote the value.
	Value func() (string, error)

	// Refused, if set, is called when one of Hosts answers 401, so that Value can
	// have a new value for the client's next try. It must be quick too.
	Refused func()

	Foreign bool // other credentials may go to Hosts too
}

func (s Secret) isFor(t allowlists.Target) bool {
	return slices.ContainsFunc(s.Hosts, func(p allowlists.Pattern) bool {
		if !p.Matches(t) {
			return false
		}
		_, _, noPort := net.SplitHostPort(p.String())
		return noPort == nil || t.Port() == 443
	})
}

// maxBasicTokens bounds what a client can make a vault remember by varying its
// user name. Further tokens are still scrubbed, as base64 that holds a value.
const maxBasicTokens = 64

// A vault holds one session's secrets. A nil vault has none.
type vault struct {
	secrets []Secret
	cookies cookieLedger

	mu          sync.Mutex
	known       map[string]bool // every value and Basic token so far
	basicTokens int
	spellings   []spelling
	compiled    *matcher // of spellings; nil until it is needed
}

func newVault(secrets []Secret) *vault {
	if len(secrets) == 0 {
		return nil
	}
	v := &vault{secrets: secrets, known: map[string]bool{}}
	for _, s := range secrets {
		_, _ = v.value(s) // so that it is scrubbed before its first use; inject reports a failure
	}
	return v
}

// value returns the current value of s, which is scrubbed from then on.
func (v *vault) value(s Secret) (string, error) {
	value, err := s.Value()
	switch {
	case err != nil:
		return "", fmt.Errorf("the secret %s: %w", s.Name, err)
	case value == "":
		return "", fmt.Errorf("the secret %s is empty", s.Name)
	case !httpguts.ValidHeaderFieldValue(value):
		return "", fmt.Errorf("the secret %s has a line break or another control character", s.Name)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.known[value] {
		v.known[value] = true
		v.spellings, v.compiled = append(v.spellings, spellingsOf(value, s.Placeholder)...), nil
	}
	return value, nil
}

// rememberBasic makes an echo of the token that was built read as the one sent.
func (v *vault) rememberBasic(built, sent string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.known[built] && v.basicTokens < maxBasicTokens {
		v.known[built] = true
		v.basicTokens++
		v.spellings, v.compiled = append(v.spellings, spelling{built, sent}), nil
	}
}

func (v *vault) matcher() *matcher {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.compiled == nil {
		v.compiled = newMatcher(v.spellings)
	}
	return v.compiled
}

// guards reports whether t has a secret.
func (v *vault) guards(t allowlists.Target) bool {
	return v != nil && slices.ContainsFunc(v.secrets, func(s Secret) bool { return s.isFor(t) })
}

// refused tells the secrets of t that it took a request as unauthorised.
func (v *vault) refused(t allowlists.Target) {
	for _, s := range v.secrets {
		if s.Refused != nil && s.isFor(t) {
			s.Refused()
		}
	}
}

// exclusive reports whether t has secrets, and takes no other credential.
func (v *vault) exclusive(t allowlists.Target) bool {
	return v.guards(t) && !slices.ContainsFunc(v.secrets, func(s Secret) bool { return s.Foreign && s.isFor(t) })
}

// secretFor returns the secret of t whose placeholder is the whole of text.
func (v *vault) secretFor(t allowlists.Target, text string) (Secret, bool) {
	for _, s := range v.secrets {
		if text != "" && s.Placeholder == text && s.isFor(t) {
			return s, true
		}
	}
	return Secret{}, false
}

// strays names a secret of another host whose placeholder is in r's header or URL.
func (v *vault) strays(t allowlists.Target, r *http.Request) (name string) {
	if v == nil {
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
	return v.strayIn(t, []byte(strings.Join(texts, "\n")))
}

// strayIn names a secret of another host whose placeholder is in chunk.
func (v *vault) strayIn(t allowlists.Target, chunk []byte) (name string) {
	if v == nil {
		return ""
	}
	for _, s := range v.secrets {
		if s.Placeholder != "" && bytes.Contains(chunk, []byte(s.Placeholder)) {
			if _, ours := v.secretFor(t, s.Placeholder); !ours {
				return s.Name
			}
		}
	}
	return ""
}
