package proxy

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/elazarl/goproxy"
	"golang.org/x/sync/errgroup"

	"sbx/allowlists"
	"sbx/internal/attach"
	"sbx/proxy/internal/secrets"
)

// recheckInterval is how often everything open is decided again.
const recheckInterval = 200 * time.Millisecond

var errSessionEnded = errors.New("closed because the session ended")

// session is a Session being served.
type session struct {
	Session
	server  *Server
	sandbox *attach.Dialer // nil if the clients are in none
	secrets *secrets.Set

	httpServer *http.Server             // parses proxy requests
	chain      *goproxy.ProxyHttpServer // forwards those that are not CONNECT
	transports transports
	nameServer *nameServer
	poller     *idlePoller // nil if there is none

	ctx       context.Context // the parent of every transfer's
	accepting context.Context // ends when the sockets are closed
	work      sync.WaitGroup  // client connections, transfers and recheckLoop

	quota          quota
	warnedOfUpload atomic.Bool
	warned         atomic.Bool
	fakeIPs        fakeIPs

	mu         sync.Mutex
	transfers  map[*transfer]struct{}
	rechecking bool
}

func newSession(ctx context.Context, server *Server, config Session, sandbox *attach.Dialer) *session {
	s := &session{
		Session: config, server: server, sandbox: sandbox, ctx: ctx,
		secrets:    newSecretSet(config.Secrets),
		chain:      newHandlerChain(),
		transports: newTransports(server),
		poller:     server.poller.acquire(),
		quota:      quota{server: server, lookUps: make(chan struct{}, maxLookUps)},
		transfers:  make(map[*transfer]struct{}),
	}
	s.httpServer, s.nameServer = s.newHTTPServer(s), newNameServer(s)
	s.fakeIPs.resume(config.FakeIPNames, config.SaveFakeIPName)
	return s
}

// close frees what is left once all of the session's work is done.
func (s *session) close() {
	s.server.poller.release()
	s.transports.closeIdle()
}

// serve serves one session on open, until ctx ends or the session is drained.
func (s *Server) serve(ctx context.Context, open *sockets, config Session) error {
	// Transfers outlast ctx, so that their last uploads can leave.
	sessionCtx, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	session := newSession(sessionCtx, s, config, open.dialer)
	defer session.close()

	abort := sync.OnceFunc(func() {
		session.awaitUploads()
		end(errSessionEnded)
		session.httpServer.Close()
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
		session.httpServer.SetKeepAlivesEnabled(false) // which closes each connection between requests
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

// track gives t its context, and has it decided again for as long as it is open.
func (s *session) track(t *transfer) {
	t.ctx, t.cancel = context.WithCancelCause(s.ctx)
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

// recheckLoop logs the progress of transfers, and cancels those that the rules no longer
// allow, until none is open. Deciding is so cheap that it does not check whether the rules have changed.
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
			t.reportProgress()
		}
	}
}

// awaitUploads waits until all that the command wrote to its tunnels is sent, as
// the kernel would after its exit. The rules still hold meanwhile.
func (s *session) awaitUploads() {
	var uploads []*pump
	for _, t := range s.openTransfers() {
		if p := t.upload.Load(); p != nil {
			uploads = append(uploads, p)
		}
	}
	deadline := time.Now().Add(drainTimeout)
	for slices.ContainsFunc(uploads, (*pump).backlogged) && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
}

// A sharedPoller is an idlePoller that lasts while any session does.
type sharedPoller struct {
	mu     sync.Mutex
	poller *idlePoller
	users  int
}

// acquire returns nil if there is none. release must follow all the same.
func (s *sharedPoller) acquire() *idlePoller {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users++; s.poller == nil {
		s.poller = newIdlePoller()
	}
	return s.poller
}

func (s *sharedPoller) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users--; s.users == 0 && s.poller != nil {
		s.poller.close()
		s.poller = nil
	}
}
