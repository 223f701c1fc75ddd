package proxy

import (
	"net/http"
	"testing"
	"time"
)

func TestRetryTime(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	for name, c := range map[string]struct {
		status int
		header []string
		want   time.Duration // 0 for none
	}{
		"seconds":           {429, []string{"Retry-After", "90"}, 90 * time.Second},
		"a date":            {503, []string{"Retry-After", now.Add(time.Hour).UTC().Format(http.TimeFormat)}, time.Hour},
		"the later one":     {429, []string{"Retry-After", "5", "Anthropic-Ratelimit-Unified-Reset", "1800000600"}, 10 * time.Minute},
		"usage is left":     {429, []string{"Anthropic-Ratelimit-Unified-Status", "allowed_warning", "Anthropic-Ratelimit-Unified-Reset", "1800000600"}, 0},
		"an overload":       {529, []string{"Anthropic-Ratelimit-Unified-Reset", "1800000600"}, 0},
		"a spent window":    {429, []string{"X-Codex-Primary-Used-Percent", "100.0", "X-Codex-Primary-Reset-At", "1800000060", "X-Codex-Secondary-Used-Percent", "40", "X-Codex-Secondary-Reset-At", "1800090000"}, time.Minute},
		"no refusal":        {200, []string{"Retry-After", "90"}, 0},
		"in the past":       {429, []string{"Retry-After", "-5"}, 0},
		"not a number":      {429, []string{"Retry-After", "NaN"}, 0},
		"beyond all reason": {429, []string{"Retry-After", "1e300"}, 0},
	} {
		h := http.Header{}
		for i := 0; i < len(c.header); i += 2 {
			h.Set(c.header[i], c.header[i+1])
		}
		if got := retryTime(c.status, h, now); got.IsZero() != (c.want == 0) || c.want != 0 && got.Sub(now) != c.want {
			t.Errorf("%s: got %v, want %v after %v", name, got, c.want, now)
		}
	}
}
