package ask

import (
	"context"
	"fmt"
	"sync"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/rules/advice"
)

const (
	maxQuestions = 32  // that one run has waiting
	maxHeld      = 256 // requests, over all of those

	pollInterval = 50 * time.Millisecond
)

// A Desk holds one run's requests until they are answered. Its exported fields
// must not change once it is in use.
type Desk struct {
	DB      *audit.DB
	Run     audit.RunID
	Rules   func() *allowlists.Set
	Dir     string // the folder of the run's lists
	Timeout time.Duration

	// mu is held across queries too, so that counts reach the log in order.
	mu       sync.Mutex
	open     map[allowlists.Target]*pending
	held     int
	standing map[allowlists.Pattern]allowlists.Reason // the answers for the whole run
}

// pending is a question that this process is waiting on.
type pending struct {
	Question
	polled time.Time

	done   chan struct{} // closed once the rest is set
	reason allowlists.Reason
	err    error
}

// Ask waits until a person or a rule settles target, time runs out or ctx ends,
// and tells which. After a rule, the caller must decide again.
func (d *Desk) Ask(ctx context.Context, target allowlists.Target) (allowlists.Reason, error) {
	p, reason, err := d.join(target)
	if p == nil {
		return reason, err
	}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-p.done:
			return p.reason, p.err
		case <-ctx.Done():
			d.leave(p)
			return allowlists.ReasonWithdrawn, nil
		case <-ticker.C:
			d.poll(p)
		}
	}
}

// join adds a request to target's question, or else says why it need not wait.
func (d *Desk) join(target allowlists.Target) (*pending, allowlists.Reason, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// An answer that is given already was not for this request.
	if p := d.open[target]; p != nil && d.held < maxHeld && d.count(p, +1) {
		return p, "", nil
	}
	if reason, ok := d.standing[target.Pattern()]; ok {
		return nil, reason, nil
	}
	if d.held == maxHeld || len(d.open) == maxQuestions {
		return nil, allowlists.ReasonTooManyQuestions, nil
	}

	rules, now := d.Rules(), time.Now()
	q := Question{
		Run: d.Run, Target: target, Asked: now, Deadline: now.Add(d.Timeout),
		Dir: d.Dir, List: advice.EditableList(rules), Requests: 1,
	}
	for _, caution := range advice.Cautions(target, rules) {
		q.Cautions = append(q.Cautions, caution.Reason)
	}
	var err error
	if q.ID, err = d.DB.AddQuestion(q); err != nil {
		return nil, allowlists.ReasonAskFailed, fmt.Errorf("cannot ask: %w", err)
	}
	if d.open == nil {
		d.open, d.standing = map[allowlists.Target]*pending{}, map[allowlists.Pattern]allowlists.Reason{}
	}
	p := &pending{Question: q, done: make(chan struct{})}
	d.open[target] = p
	d.held++
	return p, "", nil
}

func (d *Desk) leave(p *pending) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.open[p.Target] != p:
	case p.Requests == 1:
		d.end(p, audit.Withdrawn)
	default:
		d.count(p, -1)
	}
}

// poll looks for what would end p. Each of its requests calls it, and they share the work.
func (d *Desk) poll(p *pending) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open[p.Target] != p || time.Since(p.polled) < pollInterval/2 {
		return
	}
	p.polled = time.Now()
	_, answered := d.standing[p.Target.Pattern()]
	if answered || !d.Rules().Decide(allowlists.Query{Target: p.Target}).Unsettled() {
		d.end(p, audit.Settled)
	} else if q, err := d.read(p); err != nil {
		d.release(p, "", err)
	} else if q.State != audit.Waiting {
		d.end(p, q.State)
	}
}

// read returns p as the log has it. In a log that took the place of a lost one,
// its ID may belong to another question.
func (d *Desk) read(p *pending) (Question, error) {
	q, err := d.DB.Question(p.ID)
	if err == nil && (q.Run != p.Run || q.Target != p.Target) {
		return Question{}, audit.ErrNoQuestion
	}
	return q, err
}

// The methods below need d.mu.

// count changes the number of p's requests. If p turns out to be over, it is
// released instead.
func (d *Desk) count(p *pending, change int) bool {
	waiting, err := d.DB.SetRequests(p.ID, p.Requests+change)
	if !waiting {
		d.collect(p, err)
		return false
	}
	p.Requests += change
	d.held += change
	return true
}

// end gives p its last state, unless an answer got there first.
func (d *Desk) end(p *pending, state audit.QuestionState) {
	_, err := d.DB.CloseQuestion(p.ID, state)
	d.collect(p, err)
}

// collect releases p with the state that the log has, unless err came first.
func (d *Desk) collect(p *pending, err error) {
	var q Question
	if err == nil {
		q, err = d.read(p)
	}
	d.release(p, q.State, err)
}

// release lets p's requests go on. Whatever is not an approval denies them.
func (d *Desk) release(p *pending, state audit.QuestionState, err error) {
	key := p.Target.Pattern()
	switch standing, answered := d.standing[key]; {
	case err != nil:
		p.reason, p.err = allowlists.ReasonAskFailed, fmt.Errorf("cannot get an answer: %w", err)
	case state == audit.ApprovedOnce, state == audit.ApprovedForRun:
		p.reason = allowlists.ReasonApproved
	case state == audit.RefusedOnce, state == audit.RefusedForRun:
		p.reason = allowlists.ReasonRefused
	case state == audit.TimedOut:
		p.reason = allowlists.ReasonTimedOut
	case state == audit.Settled && answered:
		p.reason = standing
	default:
		p.reason = allowlists.ReasonWithdrawn
	}
	if err == nil && (state == audit.ApprovedForRun || state == audit.RefusedForRun) {
		d.standing[key] = p.reason
	}
	delete(d.open, p.Target)
	d.held -= p.Requests
	close(p.done)
}
