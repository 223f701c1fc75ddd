package proxy

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/allowlists"
	"sbx/internal/attach"
	"sbx/proxy/internal/secrets"
	"sbx/proxy/internal/sniff"
)

// recheckInterval is how often everything open is decided again.
const recheckInterval = 200 * time.Millisecond

var (
	errSessionEnded = errors.New("closed because the session ended")
	errNoLog        = errors.New("the session has no log")
)

// session is a Session being served.
type session struct {
	Session
	server     *Server
	front      *front
	secrets    *secrets.Set
	idlePoller *idlePoller
	sandbox    *attach.Dialer  // nil if the clients are in none
	ctx        context.Context // the parent of every transfer
	work       sync.WaitGroup  // client connections, transfers and recheckLoop

	accepting    context.Context // ends when the sockets are closed
	quota        quota
	warned       atomic.Bool
	fakeIPs      fakeIPs
	rulesSummary atomic.Pointer[rulesSummary]

	mu         sync.Mutex
	transfers  map[*transfer]struct{}
	rechecking bool
}

func (s *Server) serve(ctx context.Context, open *sockets, config Session) error {
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	session := &session{Session: config, server: s, sandbox: open.dialer, secrets: newSecretSet(config.Secrets), ctx: life, transfers: make(map[*transfer]struct{})}
	session.fakeIPs.resume(config.StandIns, config.KeepStandIn)
	session.quota.server, session.quota.lookUps = s, make(chan struct{}, maxLookUps)
	session.front = newFront(session)
	defer session.front.transports.closeIdle()
	session.idlePoller = newIdlePoller()
	defer session.idlePoller.close()

	abort := sync.OnceFunc(func() {
		session.awaitUploads()
		end(errSessionEnded)
		session.front.http.Close()
	})
	defer onCancel(ctx, abort)()

	loops, accepting := errgroup.WithContext(ctx)
	session.accepting = accepting
	session.listen(loops, open)
	select {
	case <-accepting.Done():
		open.close() // first, since abort may wait
		abort()
	case <-config.Drain:
		session.front.drain()
		open.close()
	}
	err := loops.Wait()
	session.work.Wait()
	return err
}

func (s *session) rules() *allowlists.Set {
	if s.Rules == nil {
		return nil
	}
	return s.Rules()
}

// admit decides req and commits its row. Whoever gets the transfer must end it.
// c is nil unless req is of KindHTTP.
func (s *session) admit(req Request, client net.Conn, c *httpRequest) (*transfer, *failure) {
	if ips := s.localAddresses(req.Target); ips != nil && req.Kind != KindTCP {
		if server, err := s.dialLocal(req.Target, ips); err == nil {
			return s.localTransfer(req, client, server, c), nil
		} else if !s.isHostPort(req.Target) {
			return nil, s.refuseLocal(req, err)
		}
	}
	var rules *allowlists.Set // a host port needs none
	var remark error
	if s.isHostPort(req.Target) {
		req.Target, req.Time = localhost(req.Target.Port()), s.server.now()
		req.Decision = allowlists.Decision{Verdict: allowlists.Allowed, Reason: allowlists.ReasonHostPort}
	} else {
		rules, remark = s.decide(s.ctx, &req, client)
	}
	var denied *denial
	var intercepted bool
	if c != nil {
		denied = s.checkRequest(rules, &req, c)
	} else {
		intercepted, denied = s.checkTunnel(rules, req)
	}
	if denied != nil {
		req.Decision, remark = denied.decision, cmp.Or(denied.detail, remark)
	}

	started := time.Now()
	finish, err := s.begin(req)
	if err != nil {
		return nil, logFailure(err)
	}
	watcher := s.secrets.Watch(req.Target, c != nil && c.secure())
	if denied != nil {
		outcome := Outcome{Decision: req.Decision, Duration: time.Since(started), Stray: req.Stray, Err: s.secrets.ScrubError(remark)}
		if req.Kind != KindTCP {
			outcome.Status = http.StatusForbidden
		} else if captured, ok := client.(*caller); ok && watcher != nil && captured.speaksHTTP(s.ctx, sniff.Delay) {
			watcher.ScanHeader(captured.early)
			outcome.Stray = watcher.Found()
		}
		finish(outcome)
		return nil, s.refusal(denied)
	}

	t := &transfer{
		session: s, request: req, httpRequest: c, intercepted: intercepted, watcher: watcher,
		client: client, started: started, finish: finish,
	}
	t.ctx, t.cancel = context.WithCancelCause(s.ctx)
	t.parent, err = s.server.parentFor(req.Target)
	s.track(t)
	if err != nil {
		t.end(0, err)
		return nil, newFailure(http.StatusBadGateway, reasonParentFailed, err)
	}
	return t, nil
}

func (s *session) begin(req Request) (finish func(Outcome), err error) {
	if s.Log == nil {
		return nil, errNoLog
	}
	return s.Log.Begin(req)
}

// record writes a whole row, for something that has no transfer of its own.
func (s *session) record(req Request, remark error) error {
	finish, err := s.begin(req)
	if err == nil {
		finish(Outcome{Decision: req.Decision, Err: remark})
	}
	return err
}

func (s *session) track(t *transfer) {
	s.work.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.transfers[t] = struct{}{}
	if !s.rechecking {
		s.rechecking = true
		s.work.Go(s.recheckLoop)
	}
}

func (s *session) forget(t *transfer) {
	s.mu.Lock()
	delete(s.transfers, t)
	s.mu.Unlock()
	s.work.Done()
}

func (s *session) openTransfers() []*transfer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.transfers))
}

// recheckLoop cancels the transfers that the rules no longer allow, until none is open.
// Deciding is so cheap that it need not ask whether anything has changed.
func (s *session) recheckLoop() {
	ticker := time.NewTicker(recheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		s.mu.Lock()
		open := slices.Collect(maps.Keys(s.transfers))
		s.rechecking = len(open) > 0
		s.mu.Unlock()
		if len(open) == 0 {
			return
		}
		rules, now := s.rules(), s.server.now()
		for _, t := range open {
			if denied := t.recheck(rules, now); denied != nil {
				t.cancel(denied)
			}
		}
	}
}
