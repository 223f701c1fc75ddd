package fork

import (
	"math"

	"sbx/internal/agent/headless"
)

// micros are millionths of a dollar, which add up without rounding.
type micros int64

const cent micros = 10_000

// toMicros caps the amount, so that no figure from a sandbox overflows a sum.
func toMicros(usd headless.USD) micros {
	if usd <= 0 {
		return 0
	}
	return max(1, micros(math.Round(min(float64(usd), 1e9)*1e6)))
}

func (m micros) usd() headless.USD { return headless.USD(m) / 1e6 }

// A purse holds the total budget. A fork's allowance is set aside before it
// starts, so those in flight cannot together be allowed more than is left.
type purse struct {
	total, each     micros // 0: no limit
	spent, reserved micros
}

// reserve sets aside the allowance of the next fork, one of sharers that may
// run side by side. An allowance of 0 is no limit. If it reports false, the
// fork must wait for another to settle; with none in flight, the money is gone.
func (p *purse) reserve(sharers int) (allowance micros, ok bool) {
	if p.total == 0 {
		return p.each, true
	}
	left := p.total - p.spent
	free := left - p.reserved

	want, least := p.each, p.each
	if p.each == 0 {
		want = max(left/micros(sharers), cent)
		least = want / 2 // waiting for a whole share would leave slots idle
	}
	if p.reserved == 0 { // nothing will come back
		least = min(cent, want, p.total)
	}
	if free < least {
		return 0, false
	}
	allowance = min(want, free)
	p.reserved += allowance
	return allowance, true
}

// settle replaces an allowance by what was spent of it. An unknown cost counts
// as all of it.
func (p *purse) settle(allowance micros, cost *headless.USD) {
	if p.total == 0 {
		return
	}
	p.reserved -= allowance
	if cost != nil && validAmount(*cost) {
		allowance = toMicros(*cost)
	}
	p.spent += allowance
}
