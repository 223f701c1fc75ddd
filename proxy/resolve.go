package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"sbx/internal/hint"
)

const (
	nameLifetime = 10 * time.Second
	maxNames     = 1024
	ownLifetime  = 2 * time.Second
)

// resolve returns at least one address for the transfer's target.
func (t *transfer) resolve(ctx context.Context) ([]netip.Addr, error) {
	s, target := t.session.server, t.request.Target
	if t.toHostPort() {
		return []netip.Addr{loopback4, loopback6}, nil
	}
	if ip, ok := target.Addr(); ok {
		return []netip.Addr{ip}, nil
	}
	if ips, ok := s.names.cached(target.Host(), s.now()); ok {
		return ips, nil
	}
	select {
	case t.session.quota.lookUps <- struct{}{}:
		defer func() { <-t.session.quota.lookUps }()
	case <-ctx.Done():
		return nil, lookUpFailure(target.Host(), ctx.Err())
	}
	ips, err := s.names.get(ctx, target.Host(), s.now(), s.lookUp)
	if err != nil {
		return nil, lookUpFailure(target.Host(), err)
	}
	return ips, nil
}

// lookUpFailure tells a name server that is down from a name that is missing.
func lookUpFailure(host string, err error) *failure {
	failed, ok := errors.AsType[*net.DNSError](err)
	if down := ok && failed.Temporary() || errors.Is(err, context.DeadlineExceeded); down && !outOfDescriptors(err) {
		err = hint.With(fmt.Errorf("no answer from the name server: %w", err), "check the network and /etc/resolv.conf outside the sandbox")
	}
	return gatewayFailure(fmt.Errorf("cannot resolve %s: %w", host, err), reasonLookupFailed, reasonLookupTimeout)
}

func (s *Server) lookUp(ctx context.Context, host string) (ips []netip.Addr, err error) {
	if s.Resolve != nil {
		ips, err = s.Resolve(ctx, host)
	} else {
		ips, err = lookUpRooted(ctx, net.DefaultResolver, host)
	}
	if err == nil && len(ips) == 0 {
		err = errors.New("the name has no address")
	}
	return ips, err
}

// lookUpRooted asks dns for host with a final dot, so that no search domain can
// turn an allowed name into another. Resolvers miss rooted names in the hosts
// file (Go's only those of one label), so that is read first, on its own.
func lookUpRooted(ctx context.Context, dns *net.Resolver, host string) ([]netip.Addr, error) {
	if ips := lookUpHostsFile(ctx, host); len(ips) > 0 {
		return ips, nil
	}
	return dns.LookupNetIP(ctx, "ip", host+".")
}

func lookUpHostsFile(ctx context.Context, host string) []netip.Addr {
	hostsFile := net.Resolver{
		PreferGo: true,
		Dial:     func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported },
	}
	ips, _ := hostsFile.LookupNetIP(ctx, "ip", host) // the error is that it is not there
	return ips
}

// fresh reports whether an entry that was cached at then is still valid. A clock
// that was set back must not prolong it.
func fresh(then, now time.Time, lifetime time.Duration) bool {
	return now.Sub(then).Abs() < lifetime
}

// nameCache shares look-ups in progress and keeps answers briefly. It holds no
// verdicts: each use of an answer goes through the guard.
type nameCache struct {
	mu      sync.Mutex
	answers map[string]answer
	pending map[string]*lookup
}

type answer struct {
	ips  []netip.Addr
	time time.Time
}

type lookup struct {
	waiters int // guarded by the cache's mutex
	cancel  context.CancelFunc

	done chan struct{} // closed once the rest is set
	ips  []netip.Addr
	err  error
}

type resolveFunc func(ctx context.Context, host string) ([]netip.Addr, error)

func (c *nameCache) cached(host string, now time.Time) ([]netip.Addr, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, ok := c.answers[host]
	return known.ips, ok && fresh(known.time, now, nameLifetime)
}

func (c *nameCache) get(ctx context.Context, host string, now time.Time, resolve resolveFunc) ([]netip.Addr, error) {
	c.mu.Lock()
	if known, ok := c.answers[host]; ok && fresh(known.time, now, nameLifetime) {
		c.mu.Unlock()
		return known.ips, nil
	}
	l := c.pending[host]
	if l == nil {
		l = c.startLocked(host, now, resolve)
	}
	l.waiters++
	c.mu.Unlock()
	defer c.leave(host, l)

	select {
	case <-l.done:
		return l.ips, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// startLocked begins a look-up that lasts as long as anybody waits for it.
func (c *nameCache) startLocked(host string, now time.Time, resolve resolveFunc) *lookup {
	if c.pending == nil {
		c.answers, c.pending = make(map[string]answer), make(map[string]*lookup)
	}
	ctx, cancel := context.WithCancel(context.Background())
	l := &lookup{cancel: cancel, done: make(chan struct{})}
	c.pending[host] = l
	go func() {
		defer close(l.done)
		if l.ips, l.err = resolve(ctx, host); l.err == nil {
			c.keep(host, answer{l.ips, now})
		}
	}()
	return l
}

func (c *nameCache) leave(host string, l *lookup) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.waiters--; l.waiters == 0 {
		l.cancel()
		delete(c.pending, host)
	}
}

func (c *nameCache) keep(host string, a answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for victim := range c.answers { // in random order
		if len(c.answers) < maxNames {
			break
		}
		delete(c.answers, victim)
	}
	c.answers[host] = a
}
