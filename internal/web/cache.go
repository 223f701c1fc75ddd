package web

import (
	"sync"
	"time"

	"sbx/internal/flow"
	"sbx/internal/plan/store"
	"sbx/internal/report"
	"sbx/internal/statefile"
	"sbx/internal/tighten"
)

const (
	// cacheWait is how long a request waits before it is told to ask again.
	cacheWait = 150 * time.Millisecond

	// cacheTTL is how long an answer is kept. That bounds how stale it gets
	// through new requests and expiry. All else that it depends on is in its key.
	cacheTTL = 10 * time.Second
)

// caches keep what is slow to work out.
type caches struct {
	reports    asyncCache[*report.Report]
	usage      asyncCache[listUsage]
	proposals  asyncCache[*tighten.Proposal]
	flows      flow.Lister
	plans      statefile.Cache[store.Record]
	planChecks planChecks
}

// An asyncCache holds the latest value of a computation that may take longer than
// a request should. It computes one value at a time. The zero value is ready to use.
type asyncCache[T any] struct {
	mu     sync.Mutex
	latest *computation[T]
}

type computation[T any] struct {
	key  string
	done chan struct{}

	// These are set before done is closed.
	value T
	err   error
	ended time.Time
}

// notReady is the answer while a value is being computed.
func notReady() reply { return ok(map[string]bool{"ready": false}) }

// get returns the answer for key, or false if the caller should ask again.
func (c *asyncCache[T]) get(key string, compute func() (T, error)) (value T, ready bool, err error) {
	timeout := time.After(cacheWait)
	for {
		work := c.start(key, compute)
		select {
		case <-timeout:
			return value, false, nil
		case <-work.done:
			if work.key == key {
				return work.value, true, work.err
			}
		}
	}
}

// start returns the computation that is running or has the answer, or else a new one.
func (c *asyncCache[T]) start(key string, compute func() (T, error)) *computation[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if work := c.latest; work != nil {
		select {
		case <-work.done:
			if work.key == key && time.Since(work.ended) < cacheTTL {
				return work
			}
		default:
			return work
		}
	}
	work := &computation[T]{key: key, done: make(chan struct{})}
	go func() {
		defer close(work.done)
		work.value, work.err = compute()
		work.ended = time.Now()
	}()
	c.latest = work
	return work
}

// forget drops the answer, so that the next one is worked out afresh.
func (c *asyncCache[T]) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest == nil {
		return
	}
	select {
	case <-c.latest.done:
		c.latest = nil
	default:
	}
}
