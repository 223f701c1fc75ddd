package fork

import (
	"math"

	"sbx/internal/agent/headless"
)

// micros are millionths of a dollar, which add up without rounding.
type micros int64

const cent micros = 10_000

// toMicros caps the amount, so that no number from a sandbox overflows a sum.
func toMicros(usd headless.USD) micros {
	if usd <= 0 {
		return 0
	}
	return max(1, micros(math.Round(min(float64(usd), 1e9)*1e6)))
}

func (m micros) usd() headless.USD { return headless.USD(m) / 1e6 }

// A budget shares out a batch's money. A fork's allowance is set aside before it
// starts, so the running forks cannot together be allowed more than is left.
type budget struct {
	total, each     micros // 0: no limit
	spent, reserved micros
}

// reserve sets aside the allowance of the next fork, given how many may run
// at once. An allowance of 0 is no limit. If it reports false, the
// fork must wait for another to settle; if none is running, the budget is used up.
func (b *budget) reserve(concurrent int) (allowance micros, ok bool) {
	if b.total == 0 {
		return b.each, true
	}
	left := b.total - b.spent
	free := left - b.reserved

	want, minimum := b.each, b.each
	if b.each == 0 {
		want = max(left/micros(concurrent), cent)
		minimum = want / 2 // waiting for a whole share would leave slots idle
	}
	if b.reserved == 0 { // no allowance will be returned
		minimum = min(cent, want, b.total)
	}
	if free < minimum {
		return 0, false
	}
	allowance = min(want, free)
	b.reserved += allowance
	return allowance, true
}

// settle replaces an allowance by what was spent of it. An unknown cost counts
// as all of it.
func (b *budget) settle(allowance micros, cost *headless.USD) {
	if b.total == 0 {
		return
	}
	b.reserved -= allowance
	if cost != nil && validAmount(*cost) {
		allowance = toMicros(*cost)
	}
	b.spent += allowance
}
