package secrets

import (
	"fmt"
	"net"
	"slices"
	"sync"

	"golang.org/x/net/http/httpguts"

	"sbx/allowlists"
)

const (
	httpPort  = 80
	httpsPort = 443
)

// A Secret is documented as proxy.Secret, which has the same fields.
type Secret struct {
	Name        string
	Placeholder string
	Hosts       []allowlists.Pattern
	Value       func() (string, error)
	Refused     func()
	Foreign     bool
	Download    bool
	RootCAs     []byte
}

func (s Secret) isFor(t allowlists.Target) bool {
	return slices.ContainsFunc(s.Hosts, func(p allowlists.Pattern) bool {
		if !p.Matches(t) {
			return false
		}
		_, _, noPort := net.SplitHostPort(p.String())
		return noPort == nil || t.Port() == httpsPort
	})
}

// maxBasicTokens bounds what a client can make a Set remember by varying its
// user name. Further tokens are still scrubbed, as base64 that holds a value.
const maxBasicTokens = 64

// A Set holds one session's secrets. A nil Set has none, and covers no host.
type Set struct {
	secrets []Secret
	cookies knownCookies

	mu          sync.Mutex
	known       map[string]bool // every value and Basic token so far
	basicTokens int
	spellings   []spelling
	compiled    *matcher // of spellings; nil until it is needed
}

// New returns nil if there are no secrets.
func New(secrets []Secret) *Set {
	if len(secrets) == 0 {
		return nil
	}
	s := &Set{secrets: secrets, known: map[string]bool{}}
	for _, secret := range secrets {
		_, _ = s.value(secret) // so that it is scrubbed before its first use; inject reports a failure
	}
	return s
}

// value returns the current value of secret, which is scrubbed from then on.
func (s *Set) value(secret Secret) (string, error) {
	value, err := secret.Value()
	switch {
	case err != nil:
		return "", fmt.Errorf("the secret %s: %w", secret.Name, err)
	case value == "":
		return "", fmt.Errorf("the secret %s is empty", secret.Name)
	case !httpguts.ValidHeaderFieldValue(value):
		return "", fmt.Errorf("the secret %s has a line break or another control character", secret.Name)
	case value == secret.Placeholder: // it only closes its hosts, and has nothing to scrub
		return value, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.known[value] {
		s.known[value] = true
		s.spellings, s.compiled = append(s.spellings, spellingsOf(value, secret.Placeholder)...), nil
	}
	return value, nil
}

// rememberBasic makes an echo of the token that was built read as the one sent.
func (s *Set) rememberBasic(built, sent string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.known[built] && s.basicTokens < maxBasicTokens {
		s.known[built] = true
		s.basicTokens++
		s.spellings, s.compiled = append(s.spellings, spelling{built, sent}), nil
	}
}

func (s *Set) matcher() *matcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.compiled == nil {
		s.compiled = newMatcher(s.spellings)
	}
	return s.compiled
}

// hasSecret reports whether t itself has a secret.
func (s *Set) hasSecret(t allowlists.Target) bool {
	return s != nil && slices.ContainsFunc(s.secrets, func(secret Secret) bool { return secret.isFor(t) })
}

// Refused tells the secrets of t that it has answered 401.
func (s *Set) Refused(t allowlists.Target) {
	for _, secret := range s.secrets {
		if secret.Refused != nil && secret.isFor(t) {
			secret.Refused()
		}
	}
}

// exclusive reports whether t has secrets, and takes no other credential.
func (s *Set) exclusive(t allowlists.Target) bool {
	return s != nil && slices.ContainsFunc(s.secrets, func(secret Secret) bool { return !secret.Download && secret.isFor(t) }) &&
		!slices.ContainsFunc(s.secrets, func(secret Secret) bool { return secret.Foreign && secret.isFor(t) })
}

// RootCAs returns the authorities that the secrets of t add, as PEM.
func (s *Set) RootCAs(t allowlists.Target) (pem []byte) {
	if s == nil {
		return nil
	}
	for _, secret := range s.secrets {
		if len(secret.RootCAs) > 0 && secret.isFor(t) {
			pem = slices.Concat(pem, secret.RootCAs, []byte("\n"))
		}
	}
	return pem
}

// secretFor returns the secret of t whose placeholder is the whole of text.
func (s *Set) secretFor(t allowlists.Target, text string) (Secret, bool) {
	for _, secret := range s.secrets {
		if text != "" && secret.Placeholder == text && secret.isFor(t) {
			return secret, true
		}
	}
	return Secret{}, false
}

// Intercepts reports whether a tunnel to target must be intercepted: it has a
// secret, or is the plain HTTP port of a host that has one.
func (s *Set) Intercepts(target allowlists.Target) bool {
	return s.Covers(target, target.Port() != httpPort)
}

// Covers reports whether a request to target goes to a host with a secret, so
// that its response must be scrubbed.
func (s *Set) Covers(target allowlists.Target, secure bool) bool {
	return s.hasSecret(s.owner(target, secure))
}

// owner returns the target whose secrets apply to a request to target. Plain
// HTTP gets no value, but must not carry a foreign credential to a host either.
func (s *Set) owner(target allowlists.Target, secure bool) allowlists.Target {
	if secure || s.hasSecret(target) {
		return target
	}
	return target.WithPort(httpsPort)
}
