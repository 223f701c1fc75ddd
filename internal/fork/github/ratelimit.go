package github

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const (
	writeInterval = time.Second
	maxRetries    = 3
	// maxTotalWait is for all of a client's requests together, so that a hundred
	// forks do not each wait for the same limit.
	maxTotalWait = 10 * time.Minute
)

// A limiter keeps requests within GitHub's rate limits.
type limiter struct {
	now   func() time.Time
	sleep func(context.Context, time.Duration) error

	waitBudget   time.Duration // what is left of maxTotalWait
	blockedUntil time.Time     // no request before this
	nextWrite    time.Time
}

// await returns when the next request may be sent, or at once if that is too far off.
func (p *limiter) await(ctx context.Context, write bool, waiting func(time.Duration)) error {
	if wait := p.blockedUntil.Sub(p.now()); wait > 0 {
		if wait > p.waitBudget {
			return fmt.Errorf("GitHub's rate limit holds for another %s", wait.Round(time.Second))
		}
		p.waitBudget -= wait
		if waiting != nil {
			waiting(wait.Round(time.Second))
		}
		if err := p.sleep(ctx, wait); err != nil {
			return err
		}
	}
	if wait := p.nextWrite.Sub(p.now()); write && wait > 0 {
		return p.sleep(ctx, wait)
	}
	return ctx.Err()
}

func (p *limiter) wrote() { p.nextWrite = p.now().Add(writeInterval) }

// observe blocks requests after a reply that used up the hour's requests, and reports whether it did.
func (p *limiter) observe(h http.Header) bool {
	reset, err := strconv.ParseInt(h.Get("X-RateLimit-Reset"), 10, 64)
	if err != nil || !exhausted(h) {
		return false
	}
	sent, err := http.ParseTime(h.Get("Date")) // the reset is by GitHub's clock
	if err != nil {
		sent = p.now()
	}
	p.blockFor(time.Unix(reset, 0).Sub(sent))
	return true
}

// backOff blocks requests after a rate limit: for the time that GitHub names, or
// else for a minute, then two, and so on.
func (p *limiter) backOff(h http.Header, attempt int) {
	named := p.observe(h)
	if seconds, err := strconv.ParseUint(h.Get("Retry-After"), 10, 32); err == nil {
		p.blockFor(time.Duration(seconds) * time.Second)
	} else if !named {
		p.blockFor(time.Minute << attempt)
	}
}

func (p *limiter) blockFor(d time.Duration) {
	if until := p.now().Add(max(d, time.Second)); until.After(p.blockedUntil) {
		p.blockedUntil = until
	}
}

func exhausted(h http.Header) bool { return h.Get("X-RateLimit-Remaining") == "0" }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
