// Package e2b is the little of E2B's API that a place needs: a sandbox's life here,
// and a shell in it in process.go. It follows the OpenAPI description of the makers' client 2.52.
package e2b

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"sbx/internal/backend/wire"
	"sbx/internal/hint"
)

// KeyVariable has the user's key.
const KeyVariable = "E2B_API_KEY"

// A Client is safe for concurrent use.
type Client struct {
	key, domain, api, envd string
	http                   http.Client
}

// NewClient reads the same variables as the makers' client.
func NewClient(getenv func(string) string, transport http.RoundTripper) (*Client, error) {
	c := &Client{key: strings.TrimSpace(getenv(KeyVariable)), domain: cmp.Or(getenv("E2B_DOMAIN"), "e2b.app"), envd: getenv("E2B_SANDBOX_URL")}
	c.api = strings.TrimSuffix(cmp.Or(getenv("E2B_API_URL"), "https://api."+c.domain), "/")
	// A redirect would take the key along.
	c.http = http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if c.key == "" {
		return nil, hint.With(errors.New(KeyVariable+" is not set"), "make a key in E2B's dashboard; it stays on this machine")
	}
	return c, cmp.Or(checkURL("E2B_API_URL", c.api), checkURL("E2B_SANDBOX_URL", cmp.Or(c.envd, c.api)))
}

func checkURL(variable, text string) error {
	u, err := url.Parse(text)
	if err != nil {
		return fmt.Errorf("%s: %w", variable, err)
	} else if addr, _ := netip.ParseAddr(u.Hostname()); u.Scheme != "https" && !addr.IsLoopback() && u.Hostname() != "localhost" {
		return hint.With(fmt.Errorf("%s would carry a key unencrypted", variable), "start it with https://")
	}
	return nil
}

// A Sandbox is one of E2B's virtual machines.
type Sandbox struct {
	ID     string `json:"sandboxID"`
	Domain string `json:"domain"`
	Token  string `json:"envdAccessToken"`
}

// Life is how long a sandbox runs on after Create, Connect or Extend. It is then
// paused, which keeps its files, as it is at the limit of the user's plan.
const Life = 55 * time.Second

type object = map[string]any

// nameKey is the one of a sandbox's metadata that Find goes by.
const nameKey = "sbx"

// Create makes a sandbox with no internet access and no public address. While the plan's
// rate or number of sandboxes is used up it waits, and says so once.
func (c *Client) Create(ctx context.Context, template, name string, waiting func(error)) (s Sandbox, err error) {
	body := object{
		"templateID": template, "metadata": object{nameKey: name}, "timeout": Life.Seconds(), "autoPause": true,
		"allow_internet_access": false, "network": object{"allowPublicTraffic": false},
	}
	for told := false; ; told = true {
		if err = c.call(ctx, http.MethodPost, "/v2/sandboxes", body, &s); statusOf(err) != http.StatusTooManyRequests {
			return s, err
		} else if !told {
			waiting(err)
		}
	}
}

// Find returns the IDs of the sandboxes of that name, running or paused.
func (c *Client) Find(ctx context.Context, name string) (ids []string, err error) {
	var found []struct {
		Sandbox
		Metadata map[string]string
	}
	err = c.call(ctx, http.MethodGet, "/v2/sandboxes?"+url.Values{"metadata": {nameKey + "=" + name}}.Encode(), nil, &found)
	for _, s := range found {
		if s.Metadata[nameKey] == name { // the user's other sandboxes must be safe from a filter that is ignored
			ids = append(ids, s.ID)
		}
	}
	return ids, err
}

// Connect resumes a sandbox if it is paused.
func (c *Client) Connect(ctx context.Context, id string) (s Sandbox, err error) {
	err = c.call(ctx, http.MethodPost, "/v2/sandboxes/"+url.PathEscape(id)+"/connect", object{"timeout": Life.Seconds()}, &s)
	return s, err
}

// Extend starts a sandbox's Life again.
func (c *Client) Extend(ctx context.Context, id string) error {
	return c.call(ctx, http.MethodPost, "/sandboxes/"+url.PathEscape(id)+"/timeout", object{"timeout": Life.Seconds()}, nil)
}

// Kill ends a sandbox, if there is one, and deletes its files.
func (c *Client) Kill(ctx context.Context, id string) error {
	if err := c.call(ctx, http.MethodDelete, "/sandboxes/"+url.PathEscape(id), nil, nil); !IsNotFound(err) {
		return err
	}
	return nil
}

// call tries again after the answers that ask for that: 429, 502 and 503.
func (c *Client) call(ctx context.Context, method, path string, body, reply any) error {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		err := c.callOnce(ctx, method, path, body, reply)
		failure, _ := errors.AsType[*apiError](err)
		if status := statusOf(err); attempt == attempts || status != http.StatusTooManyRequests && status != http.StatusBadGateway && status != http.StatusServiceUnavailable {
			return err
		}
		pause := cmp.Or(failure.retryAfter, 125*time.Millisecond<<attempt)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause + rand.N(pause/2)): // so that many forks do not come back together
		}
	}
}

// maxReply bounds a reply, and an event of a process.
const maxReply = 4 << 20

// callOnce finishes a request that has begun, so that a sandbox is not made after its removal.
func (c *Client) callOnce(ctx context.Context, method, path string, body, reply any) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	var data []byte
	if body != nil {
		data, _ = json.Marshal(body) // it is plain data
	}
	answer, err := c.send(ctx, method, c.api+path, http.Header{"X-Api-Key": {c.key}, "Content-Type": {"application/json"}}, data)
	if err != nil {
		return err
	}
	defer answer.Close()
	if reply != nil && json.NewDecoder(io.LimitReader(answer, maxReply)).Decode(reply) != nil {
		return fmt.Errorf("%s does not answer as E2B's API does", c.api)
	}
	return nil
}

// send returns the body of a success.
func (c *Client) send(ctx context.Context, method, address string, header http.Header, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	reply, err := c.http.Do(request)
	if err != nil {
		return nil, err
	} else if reply.StatusCode/100 == 2 {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	seconds, _ := strconv.Atoi(reply.Header.Get("Retry-After"))
	failure := &apiError{status: reply.StatusCode, retryAfter: time.Duration(min(max(seconds, 0), 60)) * time.Second}
	_ = json.NewDecoder(io.LimitReader(reply.Body, maxReply)).Decode(failure) // the status will do
	if failure.status == http.StatusUnauthorized {
		return nil, hint.With(failure, "check "+KeyVariable)
	}
	return nil, failure
}

type apiError struct {
	Message    string
	status     int
	retryAfter time.Duration
}

func (e *apiError) Error() string {
	return fmt.Sprintf("E2B answers %d: %s", e.status, wire.Clean(cmp.Or(e.Message, http.StatusText(e.status))))
}

func statusOf(err error) int {
	if failure, ok := errors.AsType[*apiError](err); ok {
		return failure.status
	}
	return 0
}

// IsNotFound reports whether err says that there is no such sandbox or template.
func IsNotFound(err error) bool { return statusOf(err) == http.StatusNotFound }

// MayHaveWorked reports whether a request with that result may have taken effect.
func MayHaveWorked(err error) bool {
	op, _ := errors.AsType[*net.OpError](err)
	return statusOf(err)/100 != 4 && (op == nil || op.Op != "dial")
}

// Where tells one account from another, and reveals nothing of its key.
func (c *Client) Where() string {
	sum := sha256.Sum256([]byte(c.key))
	return fmt.Sprintf("%s with the key of fingerprint %x", c.api, sum[:4])
}
