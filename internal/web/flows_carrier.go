package web

import (
	"context"
	"sync"

	"sbx/internal/flow"
	"sbx/internal/job"
)

// A flowCarrier runs flows in the server, beyond the requests that resumed them.
type flowCarrier struct {
	// deciding is held to check or change a flow. Both take its lease, and would
	// otherwise fail each other.
	deciding sync.Mutex
	cancels  []context.CancelFunc // guarded by deciding
	running  sync.WaitGroup
}

func (s *Server) flowRunner() *flow.Runner {
	return &flow.Runner{Paths: s.Paths, Template: job.Job{
		Environ: s.Environ, Notice: logNotice, Warn: func(err error) { logNotice(err.Error()) },
	}}
}

// resume returns as soon as the flow runs, or has turned out not to. The caller holds deciding.
func (c *flowCarrier) resume(runner *flow.Runner, id flow.ID) (flow.Record, error) {
	type state struct {
		flow.Record
		err error
	}
	first := make(chan state, 1)
	var once sync.Once
	runner.Changed = func(r flow.Record, _ string) { once.Do(func() { first <- state{r, nil} }) }
	ctx, cancel := context.WithCancel(context.Background())
	c.cancels = append(c.cancels, cancel)
	c.running.Go(func() {
		defer cancel()
		r, err := runner.Resume(ctx, id)
		if once.Do(func() { first <- state{r, err} }); err != nil {
			logNotice(err.Error())
		}
	})
	began := <-first
	return began.Record, began.err
}

// stop interrupts the flows, and waits until they are saved.
func (c *flowCarrier) stop() {
	c.deciding.Lock()
	defer c.deciding.Unlock()
	for _, cancel := range c.cancels {
		cancel()
	}
	c.running.Wait()
}
