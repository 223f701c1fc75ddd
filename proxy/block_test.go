package proxy

import (
	"errors"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"sbx/allowlists"
)

func blocking(blocks func(allowlists.Target, netip.Addr) bool) func(*rig) {
	return func(r *rig) {
		before := r.config
		r.config = func(s *Session) {
			if before != nil {
				before(s)
			}
			s.Block = func(target allowlists.Target, addr allowlists.Address) (allowlists.Reason, error) {
				if blocks(target, addr.IP) {
					return allowlists.ReasonServe, errors.New("it is blocked")
				}
				return "", nil
			}
		}
	}
}

func TestBlockedIsNeverDialled(t *testing.T) {
	bothKinds(t, func(t *testing.T, request func(string) string) {
		r := newRig(t, "a.test:*", blocking(func(target allowlists.Target, ip netip.Addr) bool {
			return ip == publicIP && target.Port() == 81
		}))
		r.web(publicIP, greet)
		r.send(request("a.test:81")).wantReply(403, "sbx-serve")
		if r.wantRow(0, "a.test:81 denied sbx-serve 403", "it is blocked"); strings.Contains(r.history(), "dial") {
			t.Errorf("the proxy did %s", r.history())
		}
		r.send(request("a.test:80")).wantReply(200, "")
	})
}

func TestBlockedClosesAnOpenTunnel(t *testing.T) {
	var blocked atomic.Bool
	r := newRig(t, "a.test:*", blocking(func(allowlists.Target, netip.Addr) bool { return blocked.Load() }))
	r.origin(publicIP, echo)
	client := r.tunnel("a.test:22")
	client.say("\x00")
	client.expect("\x00")
	blocked.Store(true)
	client.rest()
	r.wantRow(0, "a.test:22 allowed listed 200", "it is blocked")
}
