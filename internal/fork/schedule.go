package fork

import (
	"context"

	"sbx/internal/agent/headless"
)

// A schedulable is a fork as the scheduler sees it.
type schedulable interface {
	run(ctx context.Context, allowance headless.USD) (cost *headless.USD) // nil if unknown
	skip(reason string)
}

// schedule runs the forks in order, at most parallel at a time, while there is
// money for them.
func schedule[F schedulable](ctx context.Context, waiting []F, parallel int, money *budget) {
	type usage struct {
		allowance micros
		cost      *headless.USD
	}
	ended := make(chan usage)
	for active := 0; ; active-- {
		for len(waiting) > 0 && active < parallel && ctx.Err() == nil {
			allowance, ok := money.reserve(min(parallel, active+len(waiting)))
			if !ok {
				break
			}
			next := waiting[0]
			waiting, active = waiting[1:], active+1
			go func() { ended <- usage{allowance, next.run(ctx, allowance.usd())} }()
		}
		if active == 0 {
			break
		}
		u := <-ended
		money.settle(u.allowance, u.cost)
	}

	reason := "the total budget was used up before its turn"
	if ctx.Err() != nil {
		reason = "the batch was stopped before its turn"
	}
	for _, f := range waiting {
		f.skip(reason)
	}
}
