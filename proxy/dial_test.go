package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func TestDeadIPv6DoesNotStall(t *testing.T) {
	for name, dial6 := range map[string]func(context.Context, netip.AddrPort) (net.Conn, error){
		"dead": hang[netip.AddrPort, net.Conn],
		"off":  func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, syscall.EAFNOSUPPORT },
	} {
		t.Run(name, func(t *testing.T) {
			var attempts atomic.Int32
			r := newRig(t, "a.test", func(r *rig) {
				r.server.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
					if addr.Addr().Is4() {
						return r.dial(ctx, addr)
					}
					attempts.Add(1)
					return dial6(ctx, addr)
				}
			})
			r.setAnswer(append(slices.Repeat([]netip.Addr{publicIP6}, 40), publicIP)...)
			r.web(publicIP, greet)
			r.send(get("a.test")).wantReply(200, "")
			if got := r.row(0).Address; got != publicIP || attempts.Load() > 2 {
				t.Errorf("connected to %v after %d attempts with IPv6", got, attempts.Load())
			}
		})
	}
}

func TestLateWinnerIsClosed(t *testing.T) {
	r := newRig(t, "a.test", func(r *rig) {
		r.server.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			if addr.Addr() == otherIP {
				<-ctx.Done()
			}
			return r.dial(context.WithoutCancel(ctx), addr)
		}
	})
	r.setAnswer(otherIP, publicIP)
	r.origin(publicIP, echo)
	accept := r.manual(otherIP)
	r.tunnel("a.test:443")
	accept().rest()
}

func TestLookUpsAreSharedAndKeptBriefly(t *testing.T) {
	var cache nameCache
	var calls atomic.Int32
	release, now := make(chan struct{}), time.Now()
	resolve := func(ctx context.Context, _ string) ([]netip.Addr, error) {
		calls.Add(1)
		<-release
		return []netip.Addr{publicIP}, ctx.Err()
	}
	waiting := func(n int) func() bool {
		return func() bool {
			cache.mu.Lock()
			defer cache.mu.Unlock()
			return cache.pending["a.test"] != nil && cache.pending["a.test"].waiters == n
		}
	}
	var waiters sync.WaitGroup
	first, giveUp := context.WithCancel(t.Context())
	for i, ctx := range []context.Context{first, t.Context(), t.Context()} {
		waiters.Go(func() {
			if _, err := cache.get(ctx, "a.test", now, resolve); (err != nil) != (i == 0) {
				t.Errorf("waiter %d: %v", i, err)
			}
		})
		eventually(t, "it waits", waiting(i+1))
	}
	giveUp()
	eventually(t, "the first has left", waiting(2))
	close(release)
	waiters.Wait()

	for i, age := range []time.Duration{nameLifetime / 2, nameLifetime, -time.Hour} {
		must(cache.get(t.Context(), "a.test", now.Add(age), resolve))
		if int(calls.Load()) != i+1 {
			t.Errorf("at the age of %v there were %d look-ups", age, calls.Load())
		}
	}
	for i := range 2 * maxNames {
		must(cache.get(t.Context(), fmt.Sprint(i, ".test"), now, resolve))
	}
	if len(cache.answers) > maxNames || len(cache.pending) > 0 {
		t.Errorf("the cache holds %d answers and %d look-ups", len(cache.answers), len(cache.pending))
	}
}

func TestLookUpIsRootedAndReadsTheHostsFile(t *testing.T) {
	dns := &net.Resolver{
		PreferGo: true,
		Dial:     func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no server") },
	}
	for _, host := range []string{"sbx-no-such-name", "a.test"} {
		_, err := lookUpRooted(t.Context(), dns, host)
		if !strings.HasPrefix(fmt.Sprint(err), "lookup "+host+". ") {
			t.Errorf("the look-up was not for the rooted name: %v", err)
		}
	}
	if ips, err := lookUpRooted(t.Context(), dns, "localhost"); err != nil || !ips[0].IsLoopback() {
		t.Errorf("localhost is %v, with the error %v", ips, err)
	}
}

func TestZeroServerWorks(t *testing.T) {
	r := newRig(t, "localhost:*", func(r *rig) { r.server = new(Server) })
	r.web(publicIP, greet)
	target := fmt.Sprint("localhost:", r.origins[publicIP].Port())
	r.send(get(target)).wantReply(403, "private-address")
	r.setRules("localhost:*,private")
	r.send(get(target)).wantReply(200, "")

	if addresses := must(r.server.classify([]netip.Addr{r.origins[publicIP].Addr()})); !addresses[0].Own {
		t.Error("loopback is not among this host's addresses")
	}
}
