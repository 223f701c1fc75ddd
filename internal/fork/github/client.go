package github

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	requestTimeout = time.Minute
	maxReply       = 4 << 20
	maxRedirects   = 5
)

// A Client acts on one repository. It sends one request at a time, as GitHub asks.
type Client struct {
	// Waiting, if set, is called before each wait for a rate limit.
	Waiting func(time.Duration)

	remote Remote
	token  string
	http   http.Client

	mu      sync.Mutex
	limiter limiter
}

// NewClient returns a client that sends token to remote's API and nowhere else.
func NewClient(remote Remote, token string, transport http.RoundTripper) *Client {
	return &Client{
		remote:  remote,
		token:   token,
		http:    http.Client{Transport: transport, CheckRedirect: checkRedirect, Timeout: requestTimeout},
		limiter: limiter{now: time.Now, sleep: sleep, waitBudget: maxTotalWait},
	}
}

// checkRedirect follows a renamed repository. net/http by itself would take the
// token to a subdomain or to plain HTTP, and turn a POST into a GET.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	if next.URL.Scheme != "https" || next.URL.Host != first.URL.Host || next.Method != first.Method || len(via) > maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// request returns the reply to a request, which it repeats only after a rate
// limit: after any other failure a write may have taken effect.
func request[Reply any](ctx context.Context, c *Client, method, url string, body []byte) (reply Reply, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	write := method != http.MethodGet
	for attempt := 0; ; attempt++ {
		if err := c.limiter.await(ctx, write, c.Waiting); err != nil {
			return reply, err
		}
		resp, data, err := c.send(ctx, method, url, body)
		if write {
			c.limiter.wrote()
		}
		if err != nil {
			return reply, err
		}
		if resp.status/100 == 2 {
			c.limiter.observe(resp.header)
			if json.Unmarshal(data, &reply) != nil {
				return reply, fmt.Errorf("%s does not answer as GitHub's API does", c.remote.Host)
			}
			return reply, nil
		}
		failure := c.newAPIError(resp, data)
		if !failure.isRateLimit() {
			return reply, failure.withHint()
		}
		c.limiter.backOff(resp.header, attempt)
		if attempt == maxRetries {
			return reply, failure
		}
	}
}

// A response is the head of a reply.
type response struct {
	status int
	header http.Header
}

func (c *Client) send(ctx context.Context, method, url string, body []byte) (response, []byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return response{}, nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	req.Header.Set("Accept", "application/vnd.github+json")
	req.Header.Set("X-GitHub-Api-Version", "2022-11-28")
	req.Header.Set("User-Agent", "sbx")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := c.http.Do(req)
	if err != nil {
		// Not wrapped, since it may quote a URL or a header of the server's choice.
		return response{}, nil, errors.New("cannot reach GitHub: " + c.sanitize(err.Error()))
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return response{}, nil, errors.New("cannot read GitHub's reply: " + c.sanitize(err.Error()))
	}
	return response{resp.StatusCode, resp.Header}, data, nil
}
