package inbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/plan/store"
	"sbx/internal/statefile"
)

const (
	pollEvery   = time.Second
	maxAttempts = 3
	retryAfter  = 30 * time.Second // times the attempts so far
)

// A Worker collects from the inboxes, notifies the user of new plans, and applies
// those that are approved.
type Worker struct {
	Paths    config.Paths
	Settings *config.Config
	Store    *store.Store
	Print    func(line string) // gets each message; the text may hold anything

	now       func() time.Time // nil means time.Now
	state     workerState
	lastError string // so that a lasting error is printed once
}

// workerState is what a worker passes on to the next. Whether a plan is applied is
// not among it: only the store knows that.
type workerState struct {
	Format   int                `json:"format"`
	Seen     map[store.ID]bool  `json:"seen"`     // waiting plans that were validated and reported
	Attempts map[store.ID]tries `json:"attempts"` // of plans that are not done with
	Recent   []time.Time        `json:"recent"`   // the starts of the last minute's applies
	Unsent   counts             `json:"news"`     // not sent yet
	Notified time.Time          `json:"notified"`
}

type tries struct {
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

func (w *Worker) file(name string) string { return filepath.Join(w.Paths.State, "worker", name) }

// Run works until ctx ends.
func (w *Worker) Run(ctx context.Context) error {
	lease, err := w.start()
	if err != nil {
		return err
	}
	defer lease.Unlock()
	w.Print("watching for plans")
	for {
		w.reportOnce(w.pass(ctx))
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pollEvery):
		}
	}
}

// Once does what can be done now, and waits for nothing.
func (w *Worker) Once(ctx context.Context) error {
	lease, err := w.start()
	if err != nil {
		return err
	}
	defer lease.Unlock()
	w.state.Notified = time.Time{} // there may be no later pass
	return w.pass(ctx)
}

// start makes this the only worker, for as long as it holds the lease.
func (w *Worker) start() (*statefile.Handle, error) {
	if err := os.MkdirAll(w.file(""), 0o700); err != nil {
		return nil, err
	}
	lease, err := statefile.Lease(w.file("")).Acquire()
	if errors.Is(err, statefile.ErrLocked) {
		return nil, hint.With(errors.New("another worker is running"), "one is enough: it serves every inbox")
	} else if err != nil {
		return nil, err
	}
	if w.now == nil {
		w.now = time.Now
	}
	if w.state, err = readState(w.file("memory.json")); err != nil {
		lease.Unlock()
		return nil, hint.With(err, "delete it: it holds only counts of attempts and messages")
	}
	return lease, nil
}

func readState(path string) (workerState, error) {
	m, err := statefile.ReadJSON[workerState](path, format)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return workerState{Format: format, Seen: map[store.ID]bool{}, Attempts: map[store.ID]tries{}}, nil
	case err == nil && (m.Format != format || m.Seen == nil || m.Attempts == nil):
		return m, fmt.Errorf("%s is damaged, or from a newer sbx", path)
	}
	return m, err
}

func (w *Worker) saveState() error { return statefile.WriteJSON(w.file("memory.json"), w.state) }

func (w *Worker) printf(format string, args ...any) { w.Print(fmt.Sprintf(format, args...)) }

func (w *Worker) reportOnce(err error) {
	last := w.lastError
	if w.lastError = ""; err != nil {
		if w.lastError = err.Error(); w.lastError != last {
			w.Print(w.lastError)
		}
	}
}

func (w *Worker) pass(ctx context.Context) error {
	return errors.Join(w.collect(), w.serve(ctx), w.notify(ctx))
}

func (w *Worker) collect() error {
	results, err := Collect(w.Paths, w.Store)
	for _, r := range results {
		w.Print(r.String())
		if r.Plan == "" {
			w.state.Unsent.SetAside++
		}
	}
	if len(results) > 0 {
		err = errors.Join(err, w.saveState())
	}
	return err
}

// serve takes the plans oldest first. One that waits for a person holds up
// nothing, but one that waits for a retry holds up the later ones on its root.
func (w *Worker) serve(ctx context.Context) error {
	if err := w.Store.Recover(); err != nil {
		return err
	}
	records, err := w.Store.List()
	if err != nil {
		return err
	}
	for _, notice := range w.Store.Notices() {
		w.Print(notice)
	}
	blocked := map[string]bool{}
	for _, r := range records {
		if !w.concerns(r) {
			delete(w.state.Seen, r.ID)
			delete(w.state.Attempts, r.ID)
			continue
		}
		if ended(ctx) || !w.withinRate() {
			break
		}
		if blocked[r.Root] {
			continue
		}
		if blocked[r.Root], err = w.advance(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// concerns reports whether the worker may have work to do on r. A plan that failed
// when a person applied it is left to them.
func (w *Worker) concerns(r store.Record) bool {
	switch r.State {
	case store.Approved:
		return true
	case store.Pending:
		return r.Origin.Kind == store.Inbox
	case store.Failed, store.Applying:
		return w.state.Attempts[r.ID].Count > 0
	}
	return false
}

func (w *Worker) withinRate() bool {
	w.state.Recent = slices.DeleteFunc(w.state.Recent, func(t time.Time) bool { return w.now().Sub(t).Abs() >= time.Minute })
	return len(w.state.Recent) < w.Settings.Plan.Rate
}

// advance does the next thing for r, and reports whether r waits for a retry.
func (w *Worker) advance(ctx context.Context, r store.Record) (waits bool, err error) {
	if r.State == store.Pending && w.state.Attempts[r.ID].Count == 0 {
		if w.state.Seen[r.ID] {
			return false, nil
		}
		if !w.validate(r.ID) {
			return false, w.saveState()
		}
	}
	tried := w.state.Attempts[r.ID]
	switch {
	case r.State == store.Approved && r.Attempts == 0 && r.Updated.After(tried.Last): // approved anew
		tried = tries{}
	case tried.Count >= maxAttempts:
		return false, nil
	case w.now().Sub(tried.Last).Abs() < time.Duration(tried.Count)*retryAfter:
		return true, nil
	}
	return w.attempt(ctx, r.ID, tries{tried.Count + 1, w.now()})
}

// validate reports whether a new plan is valid, and prints why if it is not.
func (w *Worker) validate(id store.ID) bool {
	review, err := w.Store.Validate(id)
	if err == nil && len(review.Report.Problems) > 0 {
		err = review.Report.Problems
	}
	if err != nil {
		w.state.Seen[id] = true
		w.state.Unsent.Faulty++
		w.printf("plan %s cannot be applied: %s", id, brief(err))
	}
	return err == nil
}

// attempt counts itself first, so that a plan that kills the worker is not
// tried for ever.
func (w *Worker) attempt(ctx context.Context, id store.ID, tried tries) (waits bool, err error) {
	m := &w.state
	m.Attempts[id], m.Recent = tried, append(m.Recent, tried.Last)
	if err := w.saveState(); err != nil {
		return false, err
	}
	err = w.Store.Apply(ctx, id, nil)
	switch {
	case err == nil:
		m.Unsent.Applied++
		w.printf("applied plan %s; `sbx plan rollback %[1]s` undoes it", id)
	case errors.Is(err, store.ErrNotApproved):
		delete(m.Attempts, id)
		m.Seen[id], m.Recent = true, m.Recent[:len(m.Recent)-1]
		m.Unsent.Waiting++
		w.printf("plan %s waits for approval", id)
	case errors.Is(err, store.ErrState): // somebody else has dealt with it
	case ctx.Err() != nil:
		m.Attempts[id] = tries{Count: max(tried.Count-1, 1)}
	case tried.Count == maxAttempts:
		m.Unsent.Failed++
		w.printf("gave up on plan %s: %s", id, brief(err))
	default:
		waits = true
		w.printf("plan %s failed, and will be tried again: %s", id, brief(err))
	}
	return waits, w.saveState()
}

// brief keeps a plan with countless problems from flooding the worker's output.
func brief(err error) string {
	problems, ok := errors.AsType[plan.Problems](err)
	switch {
	case !ok || len(problems) == 0:
		return err.Error()
	case len(problems) == 1:
		return reasons(problems)[0]
	}
	return fmt.Sprintf("%s (and %d more)", reasons(problems[:1])[0], len(problems)-1)
}

// ended reports whether the worker has been asked to stop, which is no error.
func ended(ctx context.Context) bool { return ctx.Err() != nil }
