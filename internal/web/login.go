package web

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"sbx/internal/hint"
	"sbx/internal/web/access"
)

const (
	maxLoginBody  = 1 << 10
	maxFailures   = 20
	failureWindow = time.Minute
)

type credentialKey struct{}

func credentialOf(r *http.Request) access.Credential {
	c, _ := r.Context().Value(credentialKey{}).(access.Credential)
	return c
}

// scopeOf returns what the request's token may do.
func scopeOf(r *http.Request) access.Scope { return credentialOf(r).Scope }

// authorize lets through the requests whose token covers need.
func (s *Server) authorize(need access.Scope, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, err := s.authenticate(r)
		if err == nil && !c.Scope.Covers(need) {
			err = forbidden(hint.With(errors.New("this token may only submit plans"), "ask the owner of this sbx to do the rest"))
		}
		if err != nil {
			sendError(w, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), credentialKey{}, c)))
	})
}

// authenticate accepts a valid token however many have failed, so that
// guessing locks nobody out.
func (s *Server) authenticate(r *http.Request) (access.Credential, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return access.Credential{}, unauthorized("the request has no bearer token")
	}
	c, err := access.At(s.Paths).Check(strings.TrimSpace(token))
	if !errors.Is(err, access.ErrUnknown) {
		return c, err
	}
	if !s.badTokens.take(time.Now()) {
		return c, tooManyFailures()
	}
	return c, unauthorized("the token is wrong, expired or revoked")
}

// login is the one route that takes no token.
func (s *Server) login(r *http.Request) (reply, error) {
	var body struct {
		Code string `json:"code"`
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	if !s.badLogins.take(time.Now()) {
		return reply{}, tooManyFailures()
	}
	token, err := access.At(s.Paths).Login(body.Code)
	if errors.Is(err, access.ErrUnknown) {
		return reply{}, unauthorized("the login link is wrong, expired or already used")
	} else if err != nil {
		return reply{}, err
	}
	s.badLogins.giveBack()
	// The browser is about to forget its last session, which no sign-out could then end.
	if old, err := access.At(s.Paths).Check(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")); err == nil && old.Kind == access.Session {
		_ = access.At(s.Paths).Remove(old) // or it has just been revoked
	}
	return ok(struct {
		Token string `json:"token"`
	}{token}), nil
}

func (s *Server) sessionRoutes() []route {
	return []route{{pattern: "POST /logout", needs: access.Full, handle: s.logout}}
}

func (s *Server) logout(r *http.Request) (reply, error) {
	if err := access.At(s.Paths).Remove(credentialOf(r)); err != nil && !errors.Is(err, access.ErrUnknown) {
		return reply{}, err
	}
	return ok(struct{}{}), nil
}

func unauthorized(why string) error {
	return statusError{hint.With(errors.New(why), "sbx serve login prints a login link, and sbx serve token a token for a program"), http.StatusUnauthorized}
}

func tooManyFailures() error {
	return statusError{hint.With(errors.New("too many failed logins"), "try again in a minute"), http.StatusTooManyRequests}
}

// A failureLimit allows maxFailures in each failureWindow. It does not tell
// clients apart, since behind a proxy they all have one address.
type failureLimit struct {
	mu    sync.Mutex
	since time.Time
	count int
}

// take counts an attempt, and reports whether it is within the limit.
func (l *failureLimit) take(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.since) >= failureWindow {
		l.since, l.count = now, 0
	}
	if l.count == maxFailures {
		return false
	}
	l.count++
	return true
}

// giveBack undoes take for an attempt that succeeded.
func (l *failureLimit) giveBack() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count = max(l.count-1, 0)
}
