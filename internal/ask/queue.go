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

// A Queue holds one run's requests until they are answered. Its exported fields
// must not change once it is in use.
type Queue struct {
	DB      *audit.DB
	Run     audit.RunID
	Rules   func() *allowlists.Set
	Dir     string // the directory of the run's lists
	Timeout time.Duration

	// mu is held across queries too, so that counts reach the log in order.
	mu      sync.Mutex
	open    map[allowlists.Target]*pending
	held    int
	known   *advice.Known
	knownIn *allowlists.Set
	forRun  map[allowlists.Pattern]allowlists.Reason // the answers for the whole run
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
// and says which. After a rule, the caller must decide again.
func (q *Queue) Ask(ctx context.Context, target allowlists.Target) (allowlists.Reason, error) {
	p, reason, err := q.join(target)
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
			q.leave(p)
			return allowlists.ReasonWithdrawn, nil
		case <-ticker.C:
			q.poll(p)
		}
	}
}

// join adds a request to target's question, or else says why it need not wait.
func (q *Queue) join(target allowlists.Target) (*pending, allowlists.Reason, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	// If the question has been answered already, this request needs a new one.
	if p := q.open[target]; p != nil && q.held < maxHeld && q.count(p, +1) {
		return p, "", nil
	}
	if reason, ok := q.forRun[target.Pattern()]; ok {
		return nil, reason, nil
	}
	if q.held == maxHeld || len(q.open) == maxQuestions {
		return nil, allowlists.ReasonTooManyQuestions, nil
	}

	rules, now := q.Rules(), time.Now()
	question := Question{
		Run: q.Run, Target: target, Asked: now, Deadline: now.Add(q.Timeout),
		Dir: q.Dir, List: rules.MostSpecificList(), Requests: 1,
	}
	if q.known == nil || q.knownIn != rules {
		q.known, q.knownIn = advice.KnownIn(rules), rules
	}
	for _, caution := range q.known.Cautions(target) {
		question.Cautions = append(question.Cautions, caution.Reason)
	}
	if lapsed := rules.Lapsed(target, now); lapsed != nil {
		question.Cautions = append(question.Cautions, fmt.Sprintf("%q has expired, and an approval keeps its limits", lapsed[0].Scope()))
	}
	var err error
	if question.ID, err = q.DB.AddQuestion(question); err != nil {
		return nil, allowlists.ReasonAskFailed, fmt.Errorf("cannot ask: %w", err)
	}
	if q.open == nil {
		q.open, q.forRun = map[allowlists.Target]*pending{}, map[allowlists.Pattern]allowlists.Reason{}
	}
	p := &pending{Question: question, done: make(chan struct{})}
	q.open[target] = p
	q.held++
	return p, "", nil
}

func (q *Queue) leave(p *pending) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.open[p.Target] != p:
	case p.Requests == 1:
		q.end(p, audit.Withdrawn)
	default:
		q.count(p, -1)
	}
}

// poll ends p if it has an answer, or a rule covers it. Every waiting request
// calls poll, so it skips the work if another has just done it.
func (q *Queue) poll(p *pending) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.open[p.Target] != p || time.Since(p.polled) < pollInterval/2 {
		return
	}
	p.polled = time.Now()
	_, answered := q.forRun[p.Target.Pattern()]
	if answered || !q.Rules().Decide(allowlists.Query{Target: p.Target}).Unsettled() {
		q.end(p, audit.Settled)
	} else if question, err := q.read(p); err != nil {
		q.release(p, "", err)
	} else if question.State != audit.Waiting {
		q.end(p, question.State)
	}
}

// read returns p as the log has it. If the log was deleted and made again,
// its ID may belong to another question.
func (q *Queue) read(p *pending) (Question, error) {
	question, err := q.DB.Question(p.ID)
	if err == nil && (question.Run != p.Run || question.Target != p.Target) {
		return Question{}, audit.ErrNoQuestion
	}
	return question, err
}

// The methods below need q.mu.

// count changes the number of p's requests. If p turns out to be over, it is
// released instead.
func (q *Queue) count(p *pending, change int) bool {
	waiting, err := q.DB.SetRequests(p.ID, p.Requests+change)
	if !waiting {
		q.releaseAsLogged(p, err)
		return false
	}
	p.Requests += change
	q.held += change
	return true
}

// end gives p its last state, unless an answer got there first.
func (q *Queue) end(p *pending, state audit.QuestionState) {
	_, err := q.DB.CloseQuestion(p.ID, state)
	q.releaseAsLogged(p, err)
}

// releaseAsLogged releases p with the state that the log has, or with err if that is not nil.
func (q *Queue) releaseAsLogged(p *pending, err error) {
	var question Question
	if err == nil {
		question, err = q.read(p)
	}
	q.release(p, question.State, err)
}

// release lets p's requests go on. Whatever is not an approval denies them.
func (q *Queue) release(p *pending, state audit.QuestionState, err error) {
	key := p.Target.Pattern()
	switch forRun, answered := q.forRun[key]; {
	case err != nil:
		p.reason, p.err = allowlists.ReasonAskFailed, fmt.Errorf("cannot get an answer: %w", err)
	case state == audit.ApprovedOnce, state == audit.ApprovedForRun:
		p.reason = allowlists.ReasonApproved
	case state == audit.RefusedOnce, state == audit.RefusedForRun:
		p.reason = allowlists.ReasonRefused
	case state == audit.TimedOut:
		p.reason = allowlists.ReasonTimedOut
	case state == audit.Settled && answered:
		p.reason = forRun
	default:
		p.reason = allowlists.ReasonWithdrawn
	}
	if err == nil && (state == audit.ApprovedForRun || state == audit.RefusedForRun) {
		q.forRun[key] = p.reason
	}
	delete(q.open, p.Target)
	q.held -= p.Requests
	close(p.done)
}
