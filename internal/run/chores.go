package run

import (
	"context"
	"fmt"
	"time"

	"sbx/internal/ask"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/notify"
	"sbx/internal/text/units"
)

// startChores starts what goes on beside a run and can never fail it. The
// returned function ends that, once the result is known.
func (r *runner) startChores() (finish func()) {
	began, id := time.Now(), r.result.ID
	herald := notify.Herald{Paths: r.Paths, Settings: r.Settings, Getenv: r.env.getenv, DB: r.log, Run: id, Name: r.Profile.Name, Warn: r.Warn}
	announceEnd, stopQuestions := func(string) {}, func() {}
	if r.Group == nil || r.Profile.Mode == config.Ask {
		announceEnd = herald.Start()
	}
	if r.Profile.Mode == config.Ask {
		stopQuestions = ask.Announce(r.log, id, r.Notice)
	}
	if r.Group != nil { // which prunes for all, and whose end is the news
		return func() {
			stopQuestions()
			announceEnd("")
		}
	}
	stopPruning := startPruning(r.log, r.Job)
	return func() {
		stopQuestions()
		announceEnd(r.result.outcome(time.Since(began)))
		stopPruning()
	}
}

// startPruning is why the log needs no cron job.
func startPruning(log *audit.DB, job Job) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	pruned := make(chan struct{})
	go func() {
		defer close(pruned)
		for hourly := time.Tick(time.Hour); ; {
			if err := log.Maintain(ctx, audit.Retention(job.Settings.Log)); err != nil {
				job.Warn(err)
			}
			select {
			case <-ctx.Done():
				return
			case <-hourly:
			}
		}
	}()
	return func() {
		cancel()
		<-pruned
	}
}

// outcome holds only counts.
func (r Result) outcome(took time.Duration) string {
	text := fmt.Sprintf("Run %s exited %d after %s: %s allowed, %s denied.",
		r.ID, r.Code, units.Duration(took), units.Count(r.Allowed, "request"), units.Count(len(r.Denied), "host"))
	if len(r.Changes) > 0 {
		text += " " + units.Count(len(r.Changes), "protected path") + " changed."
	}
	return text
}
