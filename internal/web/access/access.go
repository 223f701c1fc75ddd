// Package access keeps the credentials of `sbx serve`: login codes, the
// sessions that they are exchanged for, and tokens for programs.
//
// Each is a file named after the hash of its secret, and is read whenever it is
// used. So the server and the commands need no lock between them, and what is
// revoked is refused at once. Start at [Store].
package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/statefile"
)

// How long a login code and a session last. A token lasts until it is revoked.
const (
	CodeLife    = 10 * time.Minute
	SessionLife = 30 * 24 * time.Hour
)

const (
	formatVersion = 1
	idLength      = 8
)

// ErrUnknown is the one answer to a secret that is wrong, used, revoked or expired.
var ErrUnknown = errors.New("unknown credential")

// Kind says how a credential is used.
type Kind string

// The kinds.
const (
	Code    Kind = "code"    // in a login link, good for one session
	Session Kind = "session" // a browser's
	Token   Kind = "token"   // a program's
)

// Scope is what a credential lets its holder do.
type Scope string

// The scopes.
const (
	Full   Scope = "full"        // all that the user can do on the page
	Submit Scope = "submit-only" // propose plans, and decide nothing
)

// Covers reports whether s is enough for something that needs the given scope.
// An unknown scope covers nothing, and only Full covers an unknown need.
func (s Scope) Covers(need Scope) bool {
	return s == Full || s == Submit && need == Submit
}

// A Credential is all that is kept of a secret.
type Credential struct {
	Kind    Kind      `json:"kind"`
	Name    string    `json:"name,omitempty"`
	Scope   Scope     `json:"scope"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`

	hash string
}

// ID names c in lists. It is no secret.
func (c Credential) ID() string { return c.hash[:idLength] }

// A record is a Credential as it is stored.
type record struct {
	Version int `json:"version"`
	Credential
}

// A Store is a directory of credentials.
type Store struct {
	records statefile.Dir[record] // by the hash of the secret
	now     func() time.Time
}

// At returns the user's store, whose directory is made when it is first needed.
func At(paths config.Paths) Store {
	return Store{statefile.Dir[record]{Path: filepath.Join(paths.State, "access"), Version: formatVersion}, time.Now}
}

// NewCode returns a code for a login link.
func (s Store) NewCode() (string, error) {
	return s.issue(Credential{Kind: Code, Scope: Full, Expires: s.now().Add(CodeLife)})
}

// NewToken returns a token for a program. The name is only a label.
func (s Store) NewToken(name string, scope Scope) (string, error) {
	return s.issue(Credential{Kind: Token, Name: name, Scope: scope})
}

// Login uses up a code and returns a session's token.
func (s Store) Login(code string) (string, error) {
	c, err := s.read(hashOf(code))
	if err != nil {
		return "", err
	}
	if c.Kind != Code {
		return "", ErrUnknown
	}
	// Of several who bring the same code at once, one removes the file.
	if err := s.Remove(c); err != nil {
		return "", err
	}
	return s.issue(Credential{Kind: Session, Scope: c.Scope, Expires: s.now().Add(SessionLife)})
}

// Check returns the session or token that secret belongs to.
func (s Store) Check(secret string) (Credential, error) {
	c, err := s.read(hashOf(secret))
	if err == nil && c.Kind != Session && c.Kind != Token {
		return Credential{}, ErrUnknown
	}
	return c, err
}

// Remove revokes c.
func (s Store) Remove(c Credential) error {
	err := os.Remove(s.records.File(c.hash))
	if errors.Is(err, fs.ErrNotExist) {
		return ErrUnknown
	}
	return err
}

// List returns the credentials that are valid, oldest first. Files that cannot
// be read are named in the error, and the others are still returned.
func (s Store) List() ([]Credential, error) {
	hashes, err := s.records.List()
	if err != nil {
		return nil, err
	}
	var all []Credential
	var failures []error
	for _, hash := range hashes {
		if len(hash) != hex.EncodedLen(sha256.Size) {
			continue
		}
		switch c, err := s.read(hash); {
		case err == nil:
			all = append(all, c)
		case !errors.Is(err, ErrUnknown):
			failures = append(failures, err)
		}
	}
	slices.SortFunc(all, func(a, b Credential) int { return a.Created.Compare(b.Created) })
	return all, errors.Join(failures...)
}

func (s Store) issue(c Credential) (string, error) {
	_, _ = s.List() // only to clear away what has expired
	c.Created = s.now()
	secret := "sbx_" + rand.Text()
	if err := s.records.Put(hashOf(secret), record{formatVersion, c}); err != nil {
		return "", err
	}
	return secret, nil
}

// read removes a credential that it finds expired.
func (s Store) read(hash string) (Credential, error) {
	file := s.records.File(hash)
	r, err := s.records.Get(hash)
	if newer, ok := errors.AsType[*statefile.NewerError](err); ok {
		r.Version, err = newer.Version, nil
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Credential{}, ErrUnknown
	case errors.Is(err, statefile.ErrDamaged):
		return Credential{}, hint.With(err, "remove it, and make a new token or log in again")
	case err != nil:
		return Credential{}, err
	case r.Version != formatVersion:
		return Credential{}, hint.With(fmt.Errorf("%s has format %d, and this sbx reads %d", file, r.Version, formatVersion), "upgrade sbx, or remove the file")
	}
	if !r.Expires.IsZero() && !s.now().Before(r.Expires) {
		_ = os.Remove(file) // it is refused either way
		return Credential{}, ErrUnknown
	}
	r.hash = hash
	return r.Credential, nil
}

// hashOf needs neither salt nor slowness: a secret is at least 128 random bits.
func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}
