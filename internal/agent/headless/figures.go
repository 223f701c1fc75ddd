package headless

import "strconv"

// These are far beyond any real run, and small enough that sums cannot overflow.
const (
	maxTokens = 100_000_000_000
	maxTurns  = 1_000_000
)

// Tokens counts what models read and wrote. No token is in two fields.
type Tokens struct{ Input, Output, CacheRead, CacheWrite int64 }

func (t Tokens) plus(u Tokens) Tokens {
	return t.combine(u, func(a, b int64) int64 { return min(a+b, maxTokens) })
}

func (t Tokens) atLeast(u Tokens) Tokens {
	return t.combine(u, func(a, b int64) int64 { return max(a, b) })
}

// beyond is how far t exceeds u.
func (t Tokens) beyond(u Tokens) Tokens {
	return t.combine(u, func(a, b int64) int64 { return max(a-b, 0) })
}

func (t Tokens) combine(u Tokens, f func(a, b int64) int64) Tokens {
	return Tokens{f(t.Input, u.Input), f(t.Output, u.Output), f(t.CacheRead, u.CacheRead), f(t.CacheWrite, u.CacheWrite)}
}

// A figure is a number as an agent claims it. Decoding never fails, so that
// one senseless figure does not cost the rest of its line.
type figure struct {
	value float64
	known bool
}

// UnmarshalJSON leaves anything but a number from zero up unknown.
func (f *figure) UnmarshalJSON(data []byte) error {
	value, err := strconv.ParseFloat(string(data), 64)
	*f = figure{max(value, 0), err == nil && value >= 0} // max turns -0 into 0
	return nil
}

// count is 0 for a figure that is unknown or past the limit.
func (f figure) count(limit float64) int64 {
	if !f.known || f.value > limit {
		return 0
	}
	return int64(f.value)
}

func (f figure) cost() *USD {
	if cost := USD(f.value); f.known && cost.plausible() {
		return &cost
	}
	return nil
}

func tokensOf(input, output, cacheRead, cacheWrite figure) Tokens {
	return Tokens{input.count(maxTokens), output.count(maxTokens), cacheRead.count(maxTokens), cacheWrite.count(maxTokens)}
}
