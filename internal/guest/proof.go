package guest

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"

	"sbx/internal/backend/wire"
	"sbx/internal/hint"
	"sbx/launcher"
)

// proveNoWayOut is for an enclosure. Elsewhere the launcher makes a network, and checks that one.
func (g *guest) proveNoWayOut() (err error) {
	if g.open.Filtered {
		return nil // see probe
	}
	if g.open.Enclosure != nil {
		err = launcher.CheckNoWayOut()
	}
	for deadline := time.Now().Add(time.Minute); err != nil && g.open.Isolating && time.Now().Before(deadline) && !g.session.IsClosed(); {
		time.Sleep(10 * time.Millisecond)
		err = launcher.CheckNoWayOut()
	}
	g.proved.Store(err == nil)
	return hint.With(err, "nothing has run; the container must have no network")
}

const (
	probeTimeout  = time.Second
	watchInterval = 2 * time.Second
)

// probe answers which addresses can be reached, once some can or, for Closed, once none can.
func (g *guest) probe(s *wire.Stream) error {
	p, err := wire.ReadOrder[wire.Probe](s)
	if err != nil {
		return err
	}
	reached := reachable()
	for deadline := time.Now().Add(p.Within); (len(reached) > 0) == p.Closed && time.Now().Before(deadline) && g.ctx.Err() == nil; reached = reachable() {
		time.Sleep(200 * time.Millisecond)
	}
	g.proved.Store(p.Closed && len(reached) == 0)
	return wire.Report(s, reached)
}

// watchPolicy ends the command if the policy stops holding.
func watchPolicy(ctx context.Context, abort func(error)) {
	for tick := time.Tick(watchInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if reached := reachable(); len(reached) > 0 {
			abort(fmt.Errorf("%w: the network policy no longer keeps the pod from %s", launcher.ErrWayOut, reached[0]))
		}
	}
}

// reachable tries the API server, the cluster's name server and the pod's own node.
func reachable() (reached []string) {
	candidates := []string{
		net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")),
		net.JoinHostPort(os.Getenv(wire.NodeVariable), "10250"),
	}
	if resolver, err := dns.ClientConfigFromFile("/etc/resolv.conf"); err == nil && len(resolver.Servers) > 0 {
		candidates = append(candidates, net.JoinHostPort(resolver.Servers[0], "53"))
	}
	var mu sync.Mutex
	var trying sync.WaitGroup
	for _, candidate := range candidates {
		if address, err := netip.ParseAddrPort(candidate); err == nil && !address.Addr().IsLoopback() {
			trying.Go(func() {
				if conn, err := net.DialTimeout("tcp", candidate, probeTimeout); err == nil {
					conn.Close()
					mu.Lock()
					defer mu.Unlock()
					reached = append(reached, candidate)
				}
			})
		}
	}
	trying.Wait()
	slices.Sort(reached)
	return reached
}
