package gateway

import (
	"context"
	"sync"
	"time"

	"sbx/internal/ask"
	"sbx/internal/audit"
)

// startChores prunes the log, which no run may be there to do, and tells of the
// questions of TCP clients. The returned function ends both.
func (s *Service) startChores() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var chores sync.WaitGroup
	chores.Go(func() {
		for hourly := time.Tick(time.Hour); ctx.Err() == nil; {
			if err := s.log.Maintain(ctx, audit.Retention(s.options.Settings.Log)); err != nil {
				s.options.Warn(err)
			}
			select {
			case <-ctx.Done():
			case <-hourly:
			}
		}
	})
	if s.session.Ask != nil {
		chores.Go(func() {
			defer ask.Announce(s.log, s.run.ID(), s.options.Notice)()
			<-ctx.Done()
		})
	}
	return func() {
		cancel()
		chores.Wait()
	}
}
