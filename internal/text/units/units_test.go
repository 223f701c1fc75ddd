package units

import (
	"testing"
	"time"

	"sbx/internal/hint"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"2s": 2 * time.Second, "1d": day, "1.5d": 36 * time.Hour, "2w1d3h": 15*day + 3*time.Hour,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "30", "0", "-1d", "1y", "1..2d", "99999999w"} {
		if got, err := ParseDuration(text); hint.Of(err) == "" {
			t.Errorf("ParseDuration(%q) = %v, %v; want an error with a hint", text, got, err)
		}
	}
}

func TestParseSince(t *testing.T) {
	zone := time.FixedZone("east", 3600)
	now := time.Date(2027, 1, 7, 12, 0, 0, 0, zone)
	for text, want := range map[string]time.Time{
		"1d":                   now.Add(-day),
		"2027-01-07":           now.Add(-12 * time.Hour),
		"2027-01-07 11:30":     now.Add(-30 * time.Minute),
		"2027-01-07T11:00:00Z": now,
	} {
		if got, err := ParseSince(text, now); !got.Equal(want) || err != nil {
			t.Errorf("ParseSince(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	if got, err := ParseSince("01/02/2027", now); err == nil {
		t.Errorf("an ambiguous date was read as %v", got)
	}
}

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]int64{"100": 100, "512M": 512 << 20, "1.5GiB": 3 << 29, "2 gb": 2 << 30} {
		if got, err := ParseBytes(text); got != want || err != nil {
			t.Errorf("ParseBytes(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "G", "0", "-1M", "NaN", "1e30T", "4X"} {
		if got, err := ParseBytes(text); err == nil {
			t.Errorf("ParseBytes(%q) = %v; want an error", text, got)
		}
	}
}

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{Duration(1234 * time.Microsecond), "1ms"},
		{Duration(1540 * time.Millisecond), "1.5s"},
		{Duration(2*time.Hour - time.Millisecond), "2h"},
		{Duration(125 * time.Minute), "2h5m"},
		{Duration(50 * time.Hour), "2d2h"},
		{Bytes(12), "12 B"},
		{Bytes(3 << 19), "1.5 MiB"},
		{Count(1, "host"), "1 host"},
		{Count(0, "host"), "0 hosts"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
