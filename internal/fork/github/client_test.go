package github

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/internal/hint"
)

const testToken = "made-up-token"

type reply struct {
	status  int
	body    string
	headers []string // "Name: value"
}

var created = reply{status: 201, body: `{"html_url":"https://github.com/me/hello/pull/1"}`}

// A script is a GitHub that gives its replies in turn, the last for ever, on a clock of its own.
type script struct {
	replies  []reply
	requests []string
	waits    []time.Duration
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	next := s.replies[min(len(s.requests), len(s.replies)-1)]
	s.requests = append(s.requests, r.Method+" "+r.URL.String())
	resp := &http.Response{StatusCode: next.status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(next.body))}
	for _, header := range next.headers {
		name, value, _ := strings.Cut(header, ": ")
		resp.Header.Set(name, value)
	}
	return resp, nil
}

func scripted(replies ...reply) (*Client, *script) {
	s := &script{replies: replies}
	c := NewClient(Remote{publicHost, "me", "hello"}, testToken, s)
	now := time.Unix(1000, 0)
	c.limiter.now = func() time.Time { return now }
	c.limiter.sleep = func(_ context.Context, d time.Duration) error {
		now, s.waits = now.Add(d), append(s.waits, d)
		return nil
	}
	return c, s
}

func TestRateLimits(t *testing.T) {
	secondary := reply{status: 403, body: `{"message":"You have exceeded a secondary rate limit"}`}
	spent := func(status, reset int, more ...string) reply {
		return reply{status, created.body, append(more, "X-RateLimit-Remaining: 0", fmt.Sprint("X-RateLimit-Reset: ", reset))}
	}
	// Each case opens two pull requests.
	for name, c := range map[string]struct {
		replies          []reply
		seconds          []time.Duration
		requests, opened int
	}{
		"writes are a second apart": {[]reply{created}, []time.Duration{1}, 2, 2},
		"retry-after":               {[]reply{{429, "", []string{"Retry-After: 7"}}, created}, []time.Duration{7, 1}, 3, 2},
		"primary":                   {[]reply{spent(403, 1030), created}, []time.Duration{30, 1}, 3, 2},
		"by GitHub's clock":         {[]reply{spent(403, 90, "Date: Thu, 01 Jan 1970 00:01:00 GMT"), created}, []time.Duration{30, 1}, 3, 2},
		"the hour's last request":   {[]reply{spent(201, 1030), created}, []time.Duration{30}, 2, 2},
		"no time is named":          {[]reply{secondary, secondary, created}, []time.Duration{60, 120, 1}, 4, 2},
		"it never ends":             {[]reply{secondary}, []time.Duration{60, 120, 240}, 4, 0},
		"it ends too late":          {[]reply{spent(403, 4000)}, nil, 1, 0},
		"a lack of rights":          {[]reply{{status: 403}}, []time.Duration{1}, 2, 0},
		"a write that may be done":  {[]reply{{status: 502}}, []time.Duration{1}, 2, 0},
	} {
		client, s := scripted(c.replies...)
		opened := 0
		for range 2 {
			if _, err := client.Open(t.Context(), PullRequest{}); err == nil {
				opened++
			}
		}
		same := slices.EqualFunc(s.waits, c.seconds, func(wait, seconds time.Duration) bool { return wait == seconds*time.Second })
		if !same || len(s.requests) != c.requests || opened != c.opened {
			t.Errorf("%s: waited %v, sent %d, opened %d; want %d seconds, %d and %d", name, s.waits, len(s.requests), opened, c.seconds, c.requests, c.opened)
		}
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	client, _ := scripted(reply{status: 429})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client.limiter.sleep, client.Waiting = sleep, func(time.Duration) { cancel() }
	if _, err := client.Open(ctx, PullRequest{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestRefusals(t *testing.T) {
	for want, r := range map[string]reply{
		`401: Bad [token]\x1b; the token is wrong`: {status: 401, body: `{"message":"Bad ` + testToken + `\u001b"}`},
		"403: Forbidden; give the token":           {status: 403},
		"single sign-on":                           {403, "", []string{"X-GitHub-SSO: required"}},
		"404: Not Found; check the remote":         {status: 404, body: "<html>"},
		"422: Failed: No commits between a and b":  {status: 422, body: `{"message":"Failed","errors":[{"code":"custom","message":"No commits between a and b"}]}`},
		"422: Failed: head is invalid: too long":   {status: 422, body: `{"message":"Failed","errors":[{"field":"head","code":"invalid"},"too long"]}`},
		"does not answer as GitHub":                {status: 200, body: "<html>"},
		"names no pull request":                    {status: 201, body: "{}"},
	} {
		client, _ := scripted(r)
		_, err := client.Open(t.Context(), PullRequest{})
		if got := fmt.Sprint(err, "; ", hint.Of(err)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestOpenFindsTheExistingPullRequest(t *testing.T) {
	client, s := scripted(
		reply{status: 422, body: `{"errors":[{"message":"A pull request already exists for me:fix."}]}`},
		reply{status: 200, body: "[" + created.body + "]"},
	)
	page, err := client.Open(t.Context(), PullRequest{Head: "fix", Base: "main"})
	if err != nil || !strings.HasSuffix(page, "/pull/1") || !strings.HasSuffix(s.requests[1], "?base=main&head=me%3Afix&state=open") {
		t.Errorf("got %q, %v after %q", page, err, s.requests)
	}
}

func TestTokenFollowsNoRedirectOffItsHost(t *testing.T) {
	for location, followed := range map[string]bool{
		"https://api.github.com/repositories/1/pulls": true,
		"https://a.test/":             false,
		"https://sub.api.github.com/": false,
		"https://api.github.com:444/": false,
		"http://api.github.com/":      false,
	} {
		client, s := scripted(reply{307, "", []string{"Location: " + location}}, created)
		_, err := client.Open(t.Context(), PullRequest{})
		if (err == nil) != followed || slices.Contains(s.requests, "POST "+location) != followed {
			t.Errorf("%s: %v after %q", location, err, s.requests)
		}
	}
}

func TestFind(t *testing.T) {
	for body, want := range map[string]string{
		`{"full_name":"us/renamed","permissions":{"pull":true,"push":true}}`: "https://github.com/us/renamed.git",
		`{"full_name":"me/hello","permissions":{"pull":false,"push":false}}`: "https://github.com/me/hello.git",
		`{"full_name":"me/hello","permissions":{"pull":true,"push":false}}`:  "not push",
		`{"full_name":"me/hello","archived":true}`:                           "archived",
		`{"full_name":"../../x"}`:                                            "does not answer",
	} {
		client, _ := scripted(reply{status: 200, body: body})
		found, err := client.Find(t.Context())
		if got := fmt.Sprint(found.GitURL(), " ", err); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q in it", body, got, want)
		}
	}
}
