// Package ask lets a person decide on the hosts that no rule settles.
//
// A run's proxy holds requests in a [Queue], which puts a question in the log.
// Another process finds it there with [Find], and calls [Give].
// The log is the only channel between them, and no sandbox can reach it.
package ask

import (
	"context"
	"fmt"
	"time"

	"sbx/internal/audit"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// A Question stands for the requests that one run has waiting for one target.
type Question = audit.Question

const (
	announceInterval = 200 * time.Millisecond

	// repeatInterval is how long a target is not announced again, so that a
	// client that retries does not fill the screen.
	repeatInterval = time.Minute
)

// Announce calls notice with each new question of run and how to answer it, until
// stop is called. It reads the log, so it works with any proxy.
//
// A question is held back while fullScreen reports true, which is asked to ring once
// for each. It may be nil.
func Announce(db *audit.DB, run audit.RunID, notice func(string), fullScreen func(ring bool) bool) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		var last, rung int64
		announced, since := map[string]bool{}, time.Now()
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(announceInterval):
			}
			if time.Since(since) > repeatInterval {
				announced, since = map[string]bool{}, time.Now()
			}
			waiting, _ := db.WaitingQuestions() // the Queue gets the same error, and denies the request
			for _, q := range waiting {
				if q.Run != run || q.ID <= last {
					continue
				}
				if fullScreen != nil && fullScreen(q.ID > rung) {
					rung = max(rung, q.ID)
					continue
				}
				if last = q.ID; !announced[q.Target.String()] {
					announced[q.Target.String()] = true
					notice(announcement(q))
				}
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// announcement names the target and not the ID, which changes when the client retries.
func announcement(q Question) string {
	text := fmt.Sprintf("%s waits %s for an answer; in another terminal: sbx ask approve %s",
		q.Target, units.Duration(q.Deadline.Sub(q.Asked)), printable.Word(q.Target.String()))
	if len(q.Cautions) > 0 {
		text += "  # be careful: " + q.Cautions[0]
	}
	if q.Reason != "" {
		text += "  # " + Quote(q.Reason)
	}
	return text
}

// Quote marks the reason of a request as the agent's own words.
func Quote(reason string) string { return "the agent says: \"" + reason + "\"" }
