package snapshot

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// workers spread a walk over the processors.
type workers struct {
	group *errgroup.Group
	ctx   context.Context // ends at the first error
}

func newWorkers(ctx context.Context) workers {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(2*runtime.GOMAXPROCS(0), 8))
	return workers{group, ctx}
}

// run calls start, and waits for all the work that it leads to.
func (w workers) run(start func() error) error {
	w.group.Go(start)
	return w.group.Wait()
}

// do passes work to a free worker, or else does it at once.
func (w workers) do(work func() error) error {
	if w.group.TryGo(work) {
		return nil
	}
	return work()
}
