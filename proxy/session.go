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

// sweepInterval is how often everything open is decided again.
const sweepInterval = 200 * time.Millisecond

var (
	errSessionEnded = errors.New("closed because the session ended")
	errNoLog        = errors.New("the session has no log")
)

// session is a Session being served.
type session struct {
	Session
	server  *Server
	front   *front
	secrets *secrets.Set
	lot     *lot
	sandbox *attach.Dialer  // nil if the clients are in none
	ctx     context.Context // the parent of every flow
	work    sync.WaitGroup  // client connections, flows and the sweep

	accepting context.Context // ends when the sockets are closed
	quota     quota
	warned    atomic.Bool
	standIns  standIns
	survey    atomic.Pointer[survey]

	mu       sync.Mutex
	flows    map[*flow]struct{}
	sweeping bool
}

func (s *Server) serve(ctx context.Context, open *sockets, config Session) error {
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	session := &session{Session: config, server: s, sandbox: open.dialer, secrets: newSecretSet(config.Secrets), ctx: life, flows: make(map[*flow]struct{})}
	session.standIns.resume(config.StandIns, config.KeepStandIn)
	session.quota.server, session.quota.lookUps = s, make(chan struct{}, maxLookUps)
	session.front = newFront(session)
	defer session.front.pools.closeIdle()
	session.lot = openLot()
	defer session.lot.close()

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

// admit decides req and commits its row. Whoever gets the flow must end it.
// c is nil unless req is of KindHTTP.
func (s *session) admit(req Request, client net.Conn, c *call) (*flow, *failure) {
	if ips := s.localAddresses(req.Target); ips != nil && req.Kind != KindTCP {
		if server, err := s.dialLocal(req.Target, ips); err == nil {
			return s.localFlow(req, client, server, c), nil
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
		denied = s.screen(rules, &req, c)
	} else {
		intercepted, denied = s.screenTunnel(rules, req)
	}
	if denied != nil {
		req.Decision, remark = denied.decision, cmp.Or(denied.detail, remark)
	}

	started := time.Now()
	finish, err := s.begin(req)
	if err != nil {
		return nil, logFailure(err)
	}
	strays := s.secrets.Watch(req.Target, c != nil && c.secure())
	if denied != nil {
		outcome := Outcome{Decision: req.Decision, Duration: time.Since(started), Stray: req.Stray, Err: s.secrets.ScrubError(remark)}
		if req.Kind != KindTCP {
			outcome.Status = http.StatusForbidden
		} else if captured, ok := client.(*caller); ok && strays != nil && captured.speaksHTTP(s.ctx, sniff.Delay) {
			strays.ScanHeader(captured.early)
			outcome.Stray = strays.Found()
		}
		finish(outcome)
		return nil, s.refusal(denied)
	}

	f := &flow{
		session: s, request: req, call: c, intercepted: intercepted, strays: strays,
		client: client, started: started, finish: finish,
	}
	f.ctx, f.cancel = context.WithCancelCause(s.ctx)
	f.parent, err = s.server.parentFor(req.Target)
	s.track(f)
	if err != nil {
		f.end(0, err)
		return nil, newFailure(http.StatusBadGateway, reasonParentFailed, err)
	}
	return f, nil
}

func (s *session) begin(req Request) (finish func(Outcome), err error) {
	if s.Log == nil {
		return nil, errNoLog
	}
	return s.Log.Begin(req)
}

// note writes a whole row, for something that has no flow of its own.
func (s *session) note(req Request, remark error) error {
	finish, err := s.begin(req)
	if err == nil {
		finish(Outcome{Decision: req.Decision, Err: remark})
	}
	return err
}

func (s *session) track(f *flow) {
	s.work.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flows[f] = struct{}{}
	if !s.sweeping {
		s.sweeping = true
		s.work.Go(s.sweep)
	}
}

func (s *session) forget(f *flow) {
	s.mu.Lock()
	delete(s.flows, f)
	s.mu.Unlock()
	s.work.Done()
}

func (s *session) openFlows() []*flow {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.flows))
}

// sweep cancels the flows that the rules no longer allow, until none is open.
// Deciding is so cheap that it need not ask whether anything has changed.
func (s *session) sweep() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		s.mu.Lock()
		open := slices.Collect(maps.Keys(s.flows))
		s.sweeping = len(open) > 0
		s.mu.Unlock()
		if len(open) == 0 {
			return
		}
		rules, now := s.rules(), s.server.now()
		for _, f := range open {
			if denied := f.review(rules, now); denied != nil {
				f.cancel(denied)
			}
		}
	}
}
