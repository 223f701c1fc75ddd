package headless

import (
	"cmp"
	"strconv"
)

// These are far beyond any real run, and small enough that sums cannot overflow.
const (
	maxTokens = 100_000_000_000
	maxTurns  = 1_000_000
)

// Tokens counts what models read and wrote. No token is in two fields.
type Tokens struct{ Input, Output, CacheRead, CacheWrite int64 }

// Plus adds u.
func (t Tokens) Plus(u Tokens) Tokens {
	return t.combine(u, func(a, b int64) int64 { return min(a+b, maxTokens) })
}

func (t Tokens) max(u Tokens) Tokens {
	return t.combine(u, func(a, b int64) int64 { return max(a, b) })
}

// minus subtracts u, and stops at zero.
func (t Tokens) minus(u Tokens) Tokens {
	return t.combine(u, func(a, b int64) int64 { return max(a-b, 0) })
}

func (t Tokens) combine(u Tokens, f func(a, b int64) int64) Tokens {
	return Tokens{f(t.Input, u.Input), f(t.Output, u.Output), f(t.CacheRead, u.CacheRead), f(t.CacheWrite, u.CacheWrite)}
}

// A number is a count or a cost that an agent reports. Decoding never fails, so that
// one bad number does not lose the rest of its line.
type number struct {
	value float64
	known bool
}

// UnmarshalJSON leaves anything but a number from zero up unknown.
func (f *number) UnmarshalJSON(data []byte) error {
	value, err := strconv.ParseFloat(string(data), 64)
	*f = number{max(value, 0), err == nil && value >= 0} // max turns -0 into 0
	return nil
}

// count is 0 for a number that is unknown or past the limit.
func (f number) count(limit float64) int64 {
	if !f.known || f.value > limit {
		return 0
	}
	return int64(f.value)
}

func (f number) cost() *USD {
	if cost := USD(f.value); f.known && cost.valid() {
		return &cost
	}
	return nil
}

func tokensOf(input, output, cacheRead, cacheWrite number) Tokens {
	return Tokens{input.count(maxTokens), output.count(maxTokens), cacheRead.count(maxTokens), cacheWrite.count(maxTokens)}
}

// AddCost adds two costs, of which nil is an unknown one. It changes neither.
func AddCost(a, b *USD) *USD {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}
