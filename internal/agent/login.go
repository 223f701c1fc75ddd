package agent

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// checkLogin refuses a stored login that has expired. Refresh tokens stay
// outside, so it also warns of one that is about to. The zero time is unknown.
func (b *builder) checkLogin(product string, expires time.Time, advice string) error {
	renewal := ", and cannot be renewed inside the sandbox"
	if b.host.Conceal != nil {
		renewal = "; the run follows it if it is renewed outside sbx"
	}
	switch left := expires.Sub(b.host.Now); {
	case expires.IsZero():
	case left <= 0:
		return hint.With(fmt.Errorf("the stored %s %w %s ago", product, ErrLoginExpired, units.Duration(b.host.Now.Sub(expires))), advice)
	case left < b.host.Timeout:
		b.noticef("the stored %s login expires in %s, before the %s that the run may take%s", product, units.Duration(left), units.Duration(b.host.Timeout), renewal)
	case left < time.Hour:
		b.noticef("the stored %s login expires in %s%s", product, units.Duration(left), renewal)
	}
	return nil
}

// trackLogin makes the credential of that name track the file that it was read from.
// A file that a sandbox can write would let it bring a stranger's credential.
func (b *builder) trackLogin(name, file string, stored document, token func(document) string) {
	if !b.tainted(file) {
		login := &storedLogin{read: func() ([]byte, error) { return b.read(file) }, token: token, value: token(stored)}
		b.renewable[name] = Credential{Value: login.current}
	}
}

// A storedLogin is a token in a file that an agent on the host may renew.
type storedLogin struct {
	read  func() ([]byte, error)
	token func(document) string

	mu    sync.Mutex
	text  []byte // the file as it was last read
	value string
}

// current keeps the last good token while the file is missing or half written.
func (l *storedLogin) current() (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if text, _ := l.read(); !bytes.Equal(text, l.text) {
		l.text = text
		stored, _ := parseJSON(text)
		if token := l.token(stored); len(token) >= minConcealed && !strings.ContainsAny(token, "\r\n") {
			l.value = token
		}
	}
	return l.value, nil
}
