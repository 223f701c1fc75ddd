package serveaddr

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/hint"
)

// cacheAfter is the age after which a file cannot be replaced without a new time stamp.
const cacheAfter = 2 * time.Second

// An endpoint is a server and the target of its --url, which is zero if it has none.
type endpoint struct {
	server
	public allowlists.Target
}

func (s server) endpoint() (endpoint, error) {
	if !s.Listen.IsValid() {
		return endpoint{}, errors.New("a server has no address")
	}
	if s.URL == "" {
		return endpoint{server: s}, nil
	}
	u, err := url.Parse(s.URL)
	if err != nil {
		return endpoint{}, err
	}
	public, err := allowlists.ParseTargetOrURL(u.Scheme + "://" + u.Host)
	return endpoint{s, public}, err
}

// usesPort reports whether a port of this host may lead to the server. That of
// the --url counts, since what forwards it, like `tailscale serve`, runs here as a rule.
func (s endpoint) usesPort(port uint16) bool {
	return port == s.Listen.Port() || port == s.public.Port()
}

func (s endpoint) isAt(target allowlists.Target, ip netip.Addr, own bool) bool {
	if target == s.public {
		return true
	}
	publicIP, _ := s.public.Addr()
	ip = ip.Unmap().WithZone("")
	return s.usesPort(target.Port()) && ip.IsValid() &&
		(own || ip.IsLoopback() || ip.IsUnspecified() || ip == s.Listen.Addr().Unmap().WithZone("") || ip == publicIP)
}

// A Blocker knows which destinations belong to `sbx serve`. It sees a server as
// soon as Announce has returned, for the price of one stat call a check.
// When it cannot read the record, it refuses everything.
type Blocker struct {
	// Routed, if set, reports whether the kernel delivers ip to this host, as it
	// may by a route alone. It is asked only about the port of a server that
	// listens on every address.
	Routed func(ip netip.Addr) bool

	dir    stateDir
	record string // dir.record(), joined only once
	last   atomic.Pointer[cachedRecord]
}

// A cachedRecord is the record as it was last read.
type cachedRecord struct {
	file      fs.FileInfo
	endpoints []endpoint
}

// NewBlocker returns a Blocker, which is safe for concurrent use.
func NewBlocker(paths config.Paths) *Blocker {
	d := stateDirOf(paths)
	return &Blocker{dir: d, record: d.record()}
}

// Check fails if target leads to a live server, by its name or at ip, which is
// invalid if it is not known. own says that ip is an address of this host.
func (b *Blocker) Check(target allowlists.Target, ip netip.Addr, own bool) error {
	endpoints, err := b.endpoints()
	for _, s := range endpoints {
		if (s.isAt(target, ip, own) || b.routesTo(s, ip, target.Port())) && b.dir.isLive(s.server) {
			return hint.With(errors.New("it leads to `sbx serve`, which can widen access"), "no rule or flag lets a sandbox reach it")
		}
	}
	return err
}

func (b *Blocker) routesTo(s endpoint, ip netip.Addr, port uint16) bool {
	return b.Routed != nil && port == s.Listen.Port() && s.Listen.Addr().Unmap().IsUnspecified() && ip.IsValid() && b.Routed(ip)
}

// CheckHostPort fails if a port of the host's loopback leads to a live server.
func (b *Blocker) CheckHostPort(port uint16) error {
	endpoints, err := b.endpoints()
	for _, s := range endpoints {
		if s.usesPort(port) && b.dir.isLive(s.server) {
			return hint.With(fmt.Errorf("port %d belongs to `sbx serve`, which no sandbox may reach", port),
				"leave the port out, or move `sbx serve` to another")
		}
	}
	return err
}

// CheckPublish fails if a server has used port, live or not. A browser would
// give a page there the session token that it keeps for the server.
// DefaultPort is always refused: a page there could leave a service worker
// behind, which would read the first login.
func (b *Blocker) CheckPublish(port uint16) error {
	const advice = "choose another port of the host, as in --publish HOSTPORT:PORT"
	if port == DefaultPort {
		return hint.With(fmt.Errorf("port %d is kept for `sbx serve`, and a page there could read your login", port), advice)
	}
	endpoints, err := b.endpoints()
	for _, s := range endpoints {
		if s.usesPort(port) {
			return hint.With(fmt.Errorf("port %d has been used by `sbx serve`, and a page there could read your login", port), advice)
		}
	}
	return err
}

func (b *Blocker) endpoints() ([]endpoint, error) {
	file, err := os.Stat(b.record)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, b.dir.unreadable(err)
	}
	if last := b.last.Load(); last != nil && os.SameFile(last.file, file) && last.file.ModTime().Equal(file.ModTime()) {
		return last.endpoints, nil
	}
	cacheable := time.Since(file.ModTime()).Abs() > cacheAfter
	servers, err := b.dir.read()
	if err != nil {
		return nil, err
	}
	endpoints := make([]endpoint, len(servers))
	for i, s := range servers {
		if endpoints[i], err = s.endpoint(); err != nil {
			return nil, b.dir.unreadable(err)
		}
	}
	if cacheable {
		b.last.Store(&cachedRecord{file, endpoints})
	}
	return endpoints, nil
}
