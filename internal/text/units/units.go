// Package units reads and writes durations, times and sizes the way people
// type them.
package units

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/lazy"
)

const day = 24 * time.Hour

var daysOrWeeks = lazy.Regexp(`[0-9.]+[dw]`)

// ParseDuration is time.ParseDuration with days (d) and weeks (w). The result
// is positive.
func ParseDuration(s string) (time.Duration, error) {
	inHours := daysOrWeeks().ReplaceAllStringFunc(strings.TrimSpace(s), func(part string) string {
		n, err := strconv.ParseFloat(part[:len(part)-1], 64)
		if err != nil {
			return part
		}
		if strings.HasSuffix(part, "w") {
			n *= 7
		}
		return strconv.FormatFloat(n*24, 'f', -1, 64) + "h"
	})
	d, err := time.ParseDuration(inHours)
	if err != nil {
		return 0, hint.With(fmt.Errorf("%q is not a duration", s),
			"write a number and a unit, such as 90s, 30m, 2h, 7d or 2w")
	}
	if d <= 0 {
		return 0, hint.With(fmt.Errorf("the duration %q is not above zero", s), "write one such as 30m")
	}
	return d, nil
}

// ParseTime reads a date, or a date and time. Without an offset it is in the
// zone of now.
func ParseTime(s string, now time.Time) (time.Time, error) {
	text := strings.Replace(strings.ToUpper(strings.TrimSpace(s)), " ", "T", 1)
	for _, layout := range []string{
		time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
	} {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, hint.With(fmt.Errorf("%q is not a time", s),
		`write 2027-01-07, "2027-01-07 18:00" or 2027-01-07T18:00:00Z`)
}

// ParseSince reads the start of a period: a time, or a duration before now.
func ParseSince(s string, now time.Time) (time.Time, error) {
	if d, err := ParseDuration(s); err == nil {
		return now.Add(-d), nil
	}
	if t, err := ParseTime(s, now); err == nil {
		return t, nil
	}
	return time.Time{}, hint.With(fmt.Errorf("%q is neither a duration nor a time", s),
		`write 2h, 7d, 2027-01-07 or "2027-01-07 18:00"`)
}

// Duration writes d in its two largest units, such as "2h5m".
func Duration(d time.Duration) string {
	pair := func(large, small time.Duration, largeUnit, smallUnit string) string {
		d = d.Round(small)
		if d%large == 0 {
			return fmt.Sprintf("%d%s", d/large, largeUnit)
		}
		return fmt.Sprintf("%d%s%d%s", d/large, largeUnit, d%large/small, smallUnit)
	}
	switch {
	case d.Round(time.Minute) >= day:
		return pair(day, time.Hour, "d", "h")
	case d.Round(time.Second) >= time.Hour:
		return pair(time.Hour, time.Minute, "h", "m")
	case d.Round(100*time.Millisecond) >= time.Minute:
		return pair(time.Minute, time.Second, "m", "s")
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Millisecond).String()
}

// ParseBytes reads a size such as 512M or 1.5GiB. Units are powers of 1024.
func ParseBytes(s string) (int64, error) {
	text := strings.ToUpper(strings.TrimSpace(s))
	text = strings.TrimSuffix(strings.TrimSuffix(text, "B"), "I")
	shift := 0
	if text != "" {
		shift = 10 * (1 + strings.IndexByte("KMGT", text[len(text)-1]))
	}
	if shift > 0 {
		text = text[:len(text)-1]
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	n = math.Ldexp(n, shift)
	if inRange := n >= 1 && n < math.MaxInt64; err == nil && !inRange {
		err = errors.New("out of range")
	}
	if err != nil {
		return 0, hint.With(fmt.Errorf("%q is not a size", s), "write one such as 512M or 4G")
	}
	return int64(n), nil
}

// Bytes writes a size, such as "1.5 MiB".
func Bytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, prefixes := float64(n)/1024, "KMGTPE"
	for size >= 1024 {
		size, prefixes = size/1024, prefixes[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", size), ".0") + " " + prefixes[:1] + "iB"
}

// Count writes n with a noun that takes "s" in the plural.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
