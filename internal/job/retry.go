package job

import (
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/agent/transcript"
	"sbx/internal/attach"
	"sbx/internal/audit"
	"sbx/internal/inside"
	"sbx/internal/text/units"
)

// The waits when the API names no time. They double while the agent gets nowhere.
const (
	firstBackoff = 2 * time.Second
	maxBackoff   = 10 * time.Minute
)

// retries is the host's side of --retry. It decides whether an inside.Starter tries
// again, and holds it back until then. A nil one has never waited.
type retries struct {
	run    *run
	extend chan time.Duration // waiting does not count towards --timeout

	mu      sync.Mutex
	waits   audit.Waits
	waiting int           // starters
	since   time.Time     // when the first of them began to
	granted time.Time     // the end of the latest wait
	used    time.Duration // of --retry, with the wait that is under way
	backoff time.Duration
	turns   int       // at the last failure
	began   time.Time // of the last attempt that is known
	refusal string    // why the last failure stands
}

func (t *retries) serve(conn *net.UnixConn) {
	attempt, err := attach.ReadCall[inside.Attempt](conn)
	if err != nil {
		return
	}
	reply, until, more := t.decide(attempt)
	if attach.Reply(conn, reply, nil); reply.Session == "" {
		return
	}
	defer t.endWait()
	// The read ends early if the starter or the sandbox does.
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_, _ = io.Copy(io.Discard, conn)
	}()
	t.putOff(more)
	// Go's timers stand still while the machine sleeps, and a limit does not.
	for until = until.Round(0); time.Now().Before(until); {
		select {
		case <-gone:
			return
		case <-time.After(min(time.Until(until), time.Minute)):
		}
	}
}

// decide begins a wait if it returns a session. more is what that adds to the run's time.
func (t *retries) decide(attempt inside.Attempt) (reply inside.Wait, until time.Time, more time.Duration) {
	r := t.run
	var session transcript.Session
	if r.transcripts != nil {
		session, _ = r.transcripts.Ended(attempt.PID)
	}
	p := r.withLastReply(session.Progress, attempt.Began)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.began = attempt.Began
	if !p.Limited && !p.Overloaded {
		return reply, until, 0
	}
	if t.backoff = min(2*t.backoff, maxBackoff); p.Turns != t.turns || t.backoff == 0 {
		t.backoff, t.turns = firstBackoff, p.Turns
	}
	now, left := time.Now(), r.Profile.Retry-t.used
	until = latest(p.Reset.Add(time.Second), now.Add(min(t.backoff, left)))
	more = max(until.Sub(latest(now, t.granted)), 0) // agents that wait together use the time once

	what := "the API is overloaded or out of reach"
	if p.Limited {
		what = "the agent has met a usage limit"
	}
	switch limit := "--retry " + units.Duration(r.Profile.Retry); {
	case session.ID == "":
		t.refusal = "it has saved no conversation to continue"
	case left <= 0 && !t.granted.After(now):
		t.refusal = limit + " is used up"
	case more > left:
		t.refusal = "that is past " + limit
	default:
		t.beginWait(now, until, more)
		notice := fmt.Sprintf("%s; waiting %s, until %s, to continue", what, units.Duration(until.Sub(now).Round(time.Second)), clock(until))
		return inside.Wait{Notice: notice, Session: session.ID, Turns: p.Turns}, until, more
	}
	return inside.Wait{Notice: what + describeReset(p) + "; " + t.refusal}, until, 0
}

func (t *retries) beginWait(now, until time.Time, more time.Duration) {
	if t.waiting++; t.waiting == 1 {
		t.since = now
	}
	t.refusal, t.used, t.granted = "", t.used+more, latest(t.granted, until)
	t.waits.Until, t.waits.Count = t.granted, t.waits.Count+1
	t.run.warnIf(t.run.recorder.RecordWaits(t.waits))
}

func (t *retries) endWait() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waiting--; t.waiting == 0 {
		t.began = time.Now()
		if unused := time.Until(t.granted); unused > 0 {
			t.used, t.granted, t.refusal = t.used-unused, t.began, "the agent was ended while it waited"
			t.putOff(-unused)
		}
		t.waits.Until, t.waits.Total = time.Time{}, t.waits.Total+time.Since(t.since)
		t.run.warnIf(t.run.recorder.RecordWaits(t.waits))
	}
}

// putOff moves the end of --timeout. Nobody takes that once the sandbox is gone.
func (t *retries) putOff(by time.Duration) {
	select {
	case t.extend <- by:
	default:
	}
}

// The methods below are for when the sandbox is gone.

func (t *retries) waited() time.Duration {
	if t == nil {
		return 0
	}
	return t.waits.Total
}

// lastBegan returns when the agent was last started, as far as that is known.
func (t *retries) lastBegan(run time.Time) time.Time {
	if t == nil {
		return run
	}
	return latest(run, t.began)
}

// explain says why a usage limit has ended the run.
func (t *retries) explain(p headless.Progress) string {
	cause := p.Failure + describeReset(p)
	switch {
	case t == nil:
		return cause + "\n--retry DURATION waits for the reset, and continues"
	case t.refusal == "":
		return cause + "\n--retry needs an agent that is started by its name, for one task"
	}
	return cause + "; " + t.refusal
}

func describeReset(p headless.Progress) string {
	if p.Reset.IsZero() {
		return ""
	}
	return "; the API names " + clock(p.Reset) + " for its end"
}

func clock(t time.Time) string { return t.Local().Format("Mon 15:04:05") }

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
