package web

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/web/access"
)

const (
	defaultMaxBody = 1 << 20
	sendTimeout    = time.Minute
)

// A route is one call of the API.
type route struct {
	pattern string       // such as "GET /runs/{id}", below apiRoot
	needs   access.Scope // access.Submit also lets a submit-only token in
	handle  func(*http.Request) (reply, error)
	maxBody int64 // defaultMaxBody if zero
}

func (rt route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer, err := rt.answer(w, r)
	if err != nil {
		sendError(w, err)
		return
	}
	data, err := json.Marshal(answer.body)
	if err != nil {
		sendError(w, err)
		return
	}
	// The page asks every few seconds, and a phone should not load the same diff each time.
	if tag := fmt.Sprintf(`"%x"`, sha256.Sum256(data)); r.Method == http.MethodGet && answer.status == http.StatusOK {
		if w.Header().Set("ETag", tag); r.Header.Get("If-None-Match") == tag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
	}
	send(w, answer.status, "application/json", append(data, '\n'))
}

func (rt route) answer(w http.ResponseWriter, r *http.Request) (reply, error) {
	limit := cmp.Or(rt.maxBody, defaultMaxBody)
	if r.ContentLength > limit {
		return reply{}, &http.MaxBytesError{Limit: limit}
	}
	// No form can send this type, and another site's script must ask first.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); r.ContentLength != 0 && kind != "application/json" {
		err := hint.With(errors.New("the body is not marked as JSON"), "send the header Content-Type: application/json")
		return reply{}, statusError{err, http.StatusUnsupportedMediaType}
	}
	// Dropping ?list=other in silence would widen the default list.
	if r.Method == http.MethodPost && r.URL.RawQuery != "" {
		return reply{}, badRequest(hint.With(errors.New("a POST takes no query"), "put its parameters in the body"))
	}
	r.Body = http.MaxBytesReader(w, r.Body, limit)
	return rt.handle(r)
}

// A reply is what a route answers, as JSON.
type reply struct {
	status int
	body   any
}

func ok(body any) reply { return reply{http.StatusOK, body} }

// statusError is an error that is not the server's fault.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

func badRequest(err error) error { return statusError{err, http.StatusBadRequest} }
func forbidden(err error) error  { return statusError{err, http.StatusForbidden} }
func notFound(err error) error   { return statusError{err, http.StatusNotFound} }
func conflict(err error) error   { return statusError{err, http.StatusConflict} }

// decode reads the body into v. It refuses fields that v lacks, since a
// misspelt one would otherwise be dropped in silence. No body is like {}.
func decode(r *http.Request, v any) error {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return badRequest(fmt.Errorf("reading the body: %w", err))
	}
	d := json.NewDecoder(bytes.NewReader(textfile.ToUTF8(data)))
	d.DisallowUnknownFields()
	if err := d.Decode(v); err != nil && !errors.Is(err, io.EOF) {
		return badRequest(hint.With(fmt.Errorf("the body is not what this route takes: %w", err), "send one JSON object in UTF-8, as in docs/reference/api.md"))
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return badRequest(errors.New("the body goes on after its JSON value"))
	}
	return nil
}

func sendError(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	if large, is := errors.AsType[*http.MaxBytesError](err); is {
		status, err = http.StatusRequestEntityTooLarge, fmt.Errorf("the body is over this route's limit of %d bytes", large.Limit)
	} else if known, is := errors.AsType[statusError](err); is {
		status = known.status
	}
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", fmt.Sprint(failureWindow.Seconds()))
	}
	data, _ := json.Marshal(map[string]string{"error": err.Error(), "hint": hint.Of(err)}) // strings always can be
	send(w, status, "application/json", append(data, '\n'))
}

// send sets the write deadline only at this point, because applying a plan may take long.
func send(w http.ResponseWriter, status int, contentType string, body []byte) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(sendTimeout)) // not every writer has one
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client has gone, if this fails
}
