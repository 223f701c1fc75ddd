package audit

import (
	"sync"
	"time"

	"sbx/allowlists"
)

// A denial costs the agent nothing, so a loop of them could fill the disk. A run
// gets singleDenials rows of single denials. After those it gets, in each window,
// a counted row for each of countedTargets targets, and then one for all others.
// Both allowances come back slowly, so a flood that lasts for days stays small.
const (
	collapseWindow  = time.Minute
	singleDenials   = 1000
	countedTargets  = 100
	refillPerWindow = 10 // of each allowance, in each window
)

// ReasonFlood marks the row that counts denials whose targets were not kept.
const ReasonFlood allowlists.Reason = "flood"

// A countedRow stands for many denials.
type countedRow struct {
	id         int64 // 0 until it is written; only the store uses it
	generation int
}

type denialKey struct {
	kind   Kind
	target allowlists.Target
	reason allowlists.Reason
	stray  string
}

// A collapser holds one run to the limits above.
type collapser struct {
	mu               sync.Mutex // guards the fields below
	start            time.Time
	singles, targets int // how much of each allowance is used
	counted          map[denialKey]*countedRow
}

// collapse points a denial at a counted row if the run is past the rate, and
// drops what that row's requests need not share.
func (c *collapser) collapse(r *row) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if windows := int(r.Time.Sub(c.start).Abs() / collapseWindow); windows > 0 {
		c.start, c.counted = r.Time, map[denialKey]*countedRow{}
		c.singles, c.targets = max(0, c.singles-windows*refillPerWindow), max(0, c.targets-windows*refillPerWindow)
	}
	if c.singles < singleDenials {
		c.singles++
		return
	}
	key := denialKey{r.Kind, r.Target, r.Decision.Reason, r.Misdirected}
	switch {
	case c.counted[key] != nil:
	case c.targets < countedTargets:
		c.targets++
	default:
		key = denialKey{kind: r.Kind, reason: ReasonFlood, stray: r.Misdirected}
		r.Decision.Rule = nil
	}
	if c.counted[key] == nil {
		c.counted[key] = new(countedRow)
	}
	r.counted, r.Target, r.Decision.Reason = c.counted[key], key.target, key.reason
	r.Method, r.Path = "", ""
}
