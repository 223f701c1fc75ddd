package audit

import (
	"database/sql"
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"
)

// endDelay is how long the end of a request waits to share a commit with a new request.
const endDelay = 25 * time.Millisecond

// gatherRounds keeps a stream of new requests from holding up the first.
const gatherRounds = 8

// syncEvery is how many commits fill about a megabyte of the WAL.
const syncEvery = 48

var errClosed = errors.New("cannot write the log: it is closed")

// A writer commits in groups: whatever arrives during one transaction goes
// into the next, so the cost of a commit is shared when it matters.
type writer struct {
	db      *DB
	store   store // only the loop uses it
	wake    chan struct{}
	stopped chan struct{}

	mu     sync.Mutex // guards the fields below
	next   *group
	timer  *time.Timer // set while ends wait for a commit
	closed bool
}

// A group is the work of one transaction.
type group struct {
	begins []*row
	ends   []rowEnd

	done chan struct{}
	err  error // set before done is closed
}

func newGroup() *group { return &group{done: make(chan struct{})} }

func startWriter(db *DB) *writer {
	w := &writer{db: db, next: newGroup(), wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	go w.loop()
	return w
}

func (w *writer) loop() {
	defer close(w.stopped)
	due := make(chan struct{})
	var syncing sync.WaitGroup
	syncing.Go(func() { syncAhead(w.db.path+walFile, due) })
	defer syncing.Wait()
	defer close(due)

	for commits, last := 1, false; !last; commits++ {
		<-w.wake
		w.gather()
		var g *group
		g, last = w.take()
		if len(g.begins)+len(g.ends) > 0 {
			g.err = w.commit(g)
		}
		close(g.done)
		if commits%syncEvery == 0 {
			select {
			case due <- struct{}{}:
			default: // it is still at the last one
			}
		}
	}
}

// syncAhead writes the WAL to the disk while requests go on, so that little is
// left for a checkpoint, which holds them up. A failure is the checkpoint's to
// report. SQLite keeps no lock on this file, so closing it drops none.
func syncAhead(wal string, due <-chan struct{}) {
	for range due {
		if file, err := os.Open(wal); err == nil {
			_ = file.Sync()
			_ = file.Close()
		}
	}
}

// gather lets the requests that are ready to run join the next group. A commit
// costs as much as ten rows, and yielding costs a lone request nothing.
func (w *writer) gather() {
	for before, round := -1, 0; round < gatherRounds; round++ {
		w.mu.Lock()
		waiting := len(w.next.begins)
		w.mu.Unlock()
		if waiting == before {
			return
		}
		before = waiting
		runtime.Gosched()
	}
}

func (w *writer) take() (g *group, last bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
	g, w.next, w.timer = w.next, newGroup(), nil
	return g, w.closed
}

func (w *writer) commit(g *group) error {
	err := w.db.write(func(tx *sql.Tx) error { return w.store.save(tx, w.db.generation, g) })
	if err != nil {
		// The new requests are refused. The ends have happened, so they try again.
		w.store.forget(g)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.next.ends = slices.Concat(g.ends, w.next.ends)
	}
	return err
}

func (w *writer) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// await changes the next group, and returns once that is committed.
func (w *writer) await(change func(*group)) error {
	w.mu.Lock()
	if w.closed {
		w.mu.Unlock()
		return errClosed
	}
	g := w.next
	change(g)
	w.mu.Unlock()
	w.signal()
	<-g.done
	return g.err
}

func (w *writer) begin(r *row) error {
	return w.await(func(g *group) { g.begins = append(g.begins, r) })
}

func (w *writer) flush() error { return w.await(func(*group) {}) }

// end does not wait.
func (w *writer) end(e rowEnd) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	w.next.ends = append(w.next.ends, e)
	if w.timer == nil {
		w.timer = time.AfterFunc(endDelay, w.signal)
	}
}

func (w *writer) close() error {
	err := w.await(func(*group) { w.closed = true })
	<-w.stopped
	if errors.Is(err, errClosed) {
		return nil
	}
	return err
}
