package gateway

import (
	"errors"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/proxy"
)

// To a process, a suspend is a step of the wall clock that no timer takes part in.
func TestClockStepAcrossAnExpiry(t *testing.T) {
	r := newRig(t)
	r.list("default", `allow = [{ host = "127.0.0.0/8:*", expires = `+time.Now().Add(time.Hour).Format(time.RFC3339)+` }]`)
	rules := must(allowlists.Watch(allowlists.Source{Dir: r.paths.Lists(), Lists: []string{"default"}}, nil))
	defer rules.Close()
	var step atomic.Int64
	server := &proxy.Server{Now: func() time.Time { return time.Now().Add(time.Duration(step.Load())) }}
	run := r.startRun()
	link := must(linkEmbedded(t.Context(), server, NewSession(r.paths, r.log, run, rules.Current, Client{})))
	defer link.Close()
	address := offer(link)
	tunnel, status := r.tunnel(address, r.origin)

	step.Store(int64(2 * time.Hour))
	r.wantStatus(403, address, r.origin)
	if _, err := io.ReadAll(tunnel); status != 200 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the tunnel got %d, and then %v", status, err)
	}
	step.Store(0)
	r.wantStatus(200, address, r.origin)

	link.Close()
	var closed, refused bool
	rows := r.rows(run.ID())
	for _, row := range rows {
		closed = closed || row.Status == 200 && strings.Contains(row.Error, "expired")
		refused = refused || row.Status == 403 && row.Reason == allowlists.ReasonExpired
	}
	if !closed || !refused {
		t.Errorf("the log does not name the expiry: %+v", rows)
	}
}
