package web

import (
	"sync"
	"time"

	"sbx/internal/plan"
	"sbx/internal/plan/store"
	"sbx/internal/text/table"
)

const (
	// checkWait is how long a list waits for the first dry runs of its plans.
	checkWait = 20 * time.Millisecond
	// A dry run is repeated after checkTTL, or after checkRest times as long as it took.
	checkTTL  = 4 * time.Second
	checkRest = 100
)

// A listedPlan is a plan with what its latest dry run found, so that a stale one shows.
type listedPlan struct {
	store.RecordJSON
	ProblemCount int    `json:"problem_count"`
	Problem      string `json:"problem"` // the first
	Changes      string `json:"changes"` // in words; empty before the first dry run
}

// planChecks makes the dry runs of listed plans in the background, one at a time.
type planChecks struct {
	mu    sync.Mutex
	known map[store.ID]planCheck
	done  chan struct{} // nil unless some are being made
}

type planCheck struct {
	problems plan.Problems
	changes  string
	due      time.Time
}

// listedPlans converts records, and has the dry runs of the open ones renewed.
func (s *Server) listedPlans(records []store.Record) []listedPlan {
	c := &s.caches.planChecks
	if first := c.renew(records, s.openStore); first != nil {
		select {
		case <-first:
		case <-time.After(checkWait):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return listOf(records, func(r store.Record) listedPlan {
		listed := listedPlan{RecordJSON: r.JSON()}
		if check, known := c.known[r.ID]; r.State.Open() && !known {
			listed.ProblemCount = r.Problems
		} else if r.State.Open() {
			listed.ProblemCount, listed.Changes = len(check.problems), check.changes
			if len(check.problems) > 0 {
				listed.Problem = table.Clip(check.problems[0].Cause, shortText)
			}
		}
		return listed
	})
}

// renew starts the dry runs that are due. If one is a plan's first, it returns a channel
// that is closed when they end.
func (c *planChecks) renew(records []store.Record, open func() (*store.Store, error)) (first <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.done != nil {
		return nil
	}
	done := make(chan struct{})
	var due []store.ID
	for _, r := range records {
		if check, known := c.known[r.ID]; r.State.Open() && time.Now().After(check.due) {
			if due = append(due, r.ID); !known {
				first = done
			}
		}
	}
	if due == nil {
		return nil
	}
	c.done = done
	go func() {
		defer close(done)
		found := checkPlans(open, due)
		c.mu.Lock()
		defer c.mu.Unlock()
		for id, check := range c.known {
			if _, renewed := found[id]; !renewed && time.Since(check.due) < time.Hour {
				found[id] = check
			}
		}
		c.known, c.done = found, nil
	}()
	return first
}

// wait returns when no dry run is being made.
func (c *planChecks) wait() {
	c.mu.Lock()
	done := c.done
	c.mu.Unlock()
	if done != nil {
		<-done
	}
}

func checkPlans(open func() (*store.Store, error), ids []store.ID) map[store.ID]planCheck {
	found := map[store.ID]planCheck{}
	plans, err := open()
	if err != nil {
		return found // the plan's own page says why
	}
	defer plans.Close()
	for _, id := range ids {
		began := time.Now()
		var shown store.Shown
		review, err := plans.Review(id)
		if err == nil {
			shown, err = review.Show(false)
		}
		check := planCheck{problems: shown.Problems, due: time.Now().Add(max(checkTTL, checkRest*time.Since(began)))}
		if err != nil {
			check.problems = plan.Problems{{Cause: err.Error()}}
		} else if len(shown.Problems) == 0 {
			check.changes = shown.Summary.Total()
		}
		found[id] = check
	}
	for _, notice := range plans.Notices() {
		logNotice(notice)
	}
	return found
}
