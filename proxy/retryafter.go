package proxy

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// retryTime returns when a reply that refuses a request for now says to try again,
// or the zero time. Besides Retry-After, it knows the headers in which Anthropic
// and OpenAI name the end of a subscription's usage limit.
func retryTime(status int, h http.Header, now time.Time) (at time.Time) {
	const overloaded = 529
	if status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable && status != overloaded {
		return at
	}
	number := func(name string) float64 {
		n, _ := strconv.ParseFloat(h.Get(name), 64) // anything else is no number
		return n
	}
	consider := func(seconds float64) {
		const year = 365 * 24 * 60 * 60
		if t := now.Add(time.Duration(seconds * float64(time.Second))); 0 < seconds && seconds < year && t.After(at) {
			at = t
		}
	}
	unixNow := float64(now.UnixMilli()) / 1000
	consider(number("Retry-After"))
	if date, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		consider(date.Sub(now).Seconds())
	}
	if status == http.StatusTooManyRequests && !strings.HasPrefix(h.Get("Anthropic-Ratelimit-Unified-Status"), "allowed") {
		consider(number("Anthropic-Ratelimit-Unified-Reset") - unixNow)
	}
	for _, window := range []string{"X-Codex-Primary", "X-Codex-Secondary"} {
		if number(window+"-Used-Percent") >= 100 {
			consider(number(window+"-Reset-At") - unixNow)
		}
	}
	return at
}
