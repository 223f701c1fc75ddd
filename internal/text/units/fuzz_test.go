package units

import (
	"testing"
	"time"
)

// FuzzUnits checks that what is accepted is in range, and is written in a form
// that reads back as about the same.
func FuzzUnits(f *testing.F) {
	for _, seed := range []string{"90s", "1.5d", "2w3h", "512M", "1.5GiB", "2027-01-07 18:00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		near := func(got, want int64) bool { return max(got, want)-min(got, want) <= want/10 }
		if d, err := ParseDuration(text); err == nil {
			again, _ := ParseDuration(Duration(d))
			if d <= 0 || d > 10*time.Millisecond && d < 100*365*day && !near(int64(again), int64(d)) {
				t.Errorf("%q is %v, and is written as %s", text, d, Duration(d))
			}
		}
		if n, err := ParseBytes(text); err == nil {
			again, _ := ParseBytes(Bytes(n))
			if n <= 0 || n < 1<<49 && !near(again, n) {
				t.Errorf("%q is %d, and is written as %s", text, n, Bytes(n))
			}
		}
		_, _ = ParseSince(text, time.Unix(1e9, 0))
	})
}
