package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"

	"sbx/internal/hint"
)

// What one session may hold at a time, so that it cannot starve the others.
const (
	maxConnections = 4096
	maxLookUps     = 128 // the C library's resolver has 500 threads for all sessions
	maxSplices     = 16  // each holds a pipe
	maxRefusals    = 64  // that wait for their client to read them

	// fewConnections is what a session may still open when descriptors run low.
	fewConnections = 32
)

var errNoDescriptors = errors.New("sbx has run out of file descriptors (too many open files)")

const descriptorAdvice = "close some connections, or start sbx with a higher `ulimit -Hn`"

func overloaded(err error) *failure {
	return newFailure(http.StatusServiceUnavailable, reasonOverloaded, err)
}

// gauge counts what is in use.
type gauge struct{ atomic.Int64 }

// acquire counts one more, unless that would pass limit.
func (g *gauge) acquire(limit int64) bool {
	for {
		used := g.Load()
		if used >= limit {
			return false
		}
		if g.CompareAndSwap(used, used+1) {
			return true
		}
	}
}

func (g *gauge) release() { g.Add(-1) }

// quota counts what a session holds.
type quota struct {
	server *Server

	connections, splices, refusals gauge
	lookUps                        chan struct{} // holds a token for each
}

// descriptorLimit is read late, since the runtime raises it as it starts.
var descriptorLimit = sync.OnceValue(func() int64 {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // or the usual limit stands
	return int64(min(limit.Cur, 1<<30))
})

// acquireConn counts a client's connection, or says which limit it exceeds.
func (q *quota) acquireConn() *failure {
	// A connection takes two descriptors. Busy sessions leave a quarter to the rest.
	crowded := cmp.Or(q.server.descriptors, descriptorLimit()) * 3 / 4 / 2
	limit, scarce := int64(maxConnections), q.server.connections.Load() >= crowded
	if scarce {
		limit = fewConnections
	}
	switch {
	case q.connections.acquire(limit):
		q.server.connections.Add(1)
		return nil
	case scarce:
		return overloaded(hint.With(
			fmt.Errorf("sbx is short of file descriptors, and this run has %d connections open", q.connections.Load()), descriptorAdvice))
	}
	return overloaded(hint.With(fmt.Errorf("this run has %d connections open, which is the limit", maxConnections),
		"close some of them, and try again"))
}

func (q *quota) releaseConn() {
	q.connections.release()
	q.server.connections.Add(-1)
}
