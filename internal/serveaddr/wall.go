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

// settled is the age after which a file cannot be replaced without a new time stamp.
const settled = 2 * time.Second

// A site is a server and the target of its --url, which is zero if it has none.
type site struct {
	server
	public allowlists.Target
}

func (s server) site() (site, error) {
	if !s.Listen.IsValid() {
		return site{}, errors.New("a server has no address")
	}
	if s.URL == "" {
		return site{server: s}, nil
	}
	u, err := url.Parse(s.URL)
	if err != nil {
		return site{}, err
	}
	public, err := allowlists.ParseTargetOrURL(u.Scheme + "://" + u.Host)
	return site{s, public}, err
}

// usesPort reports whether a port of this host may lead to the server. That of
// the --url counts, since what forwards it, like `tailscale serve`, runs here as a rule.
func (s site) usesPort(port uint16) bool {
	return port == s.Listen.Port() || port == s.public.Port()
}

func (s site) isAt(target allowlists.Target, ip netip.Addr, own bool) bool {
	if target == s.public {
		return true
	}
	publicIP, _ := s.public.Addr()
	ip = ip.Unmap().WithZone("")
	return s.usesPort(target.Port()) && ip.IsValid() &&
		(own || ip.IsLoopback() || ip.IsUnspecified() || ip == s.Listen.Addr().Unmap().WithZone("") || ip == publicIP)
}

// A Wall tells which destinations belong to `sbx serve`. It sees a server as
// soon as Announce has returned, for the price of one stat call a question.
// When it cannot read the record, it refuses everything.
type Wall struct {
	// Routed, if set, reports whether the kernel delivers ip to this host, as it
	// may by a route alone. It is asked only about the port of a server that
	// listens on every address.
	Routed func(ip netip.Addr) bool

	folder folder
	record string // the folder's
	last   atomic.Pointer[reading]
}

type reading struct {
	file  fs.FileInfo
	sites []site
}

// NewWall returns a Wall, which is safe for concurrent use.
func NewWall(paths config.Paths) *Wall {
	f := folderOf(paths)
	return &Wall{folder: f, record: f.record()}
}

// Check fails if target leads to a live server, by its name or at ip, which is
// invalid if it is not known. own says that ip is an address of this host.
func (w *Wall) Check(target allowlists.Target, ip netip.Addr, own bool) error {
	sites, err := w.sites()
	for _, s := range sites {
		if (s.isAt(target, ip, own) || w.routesTo(s, ip, target.Port())) && w.folder.isLive(s.server) {
			return hint.With(errors.New("it leads to `sbx serve`, which can widen access"), "no rule or flag lets a sandbox reach it")
		}
	}
	return err
}

func (w *Wall) routesTo(s site, ip netip.Addr, port uint16) bool {
	return w.Routed != nil && port == s.Listen.Port() && s.Listen.Addr().Unmap().IsUnspecified() && ip.IsValid() && w.Routed(ip)
}

// CheckHostPort fails if a port of the host's loopback leads to a live server.
func (w *Wall) CheckHostPort(port uint16) error {
	sites, err := w.sites()
	for _, s := range sites {
		if s.usesPort(port) && w.folder.isLive(s.server) {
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
func (w *Wall) CheckPublish(port uint16) error {
	const advice = "choose another port of the host, as in --publish HOSTPORT:PORT"
	if port == DefaultPort {
		return hint.With(fmt.Errorf("port %d is kept for `sbx serve`, and a page there could read your login", port), advice)
	}
	sites, err := w.sites()
	for _, s := range sites {
		if s.usesPort(port) {
			return hint.With(fmt.Errorf("port %d has been used by `sbx serve`, and a page there could read your login", port), advice)
		}
	}
	return err
}

func (w *Wall) sites() ([]site, error) {
	file, err := os.Stat(w.record)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, w.folder.unreadable(err)
	}
	if last := w.last.Load(); last != nil && os.SameFile(last.file, file) && last.file.ModTime().Equal(file.ModTime()) {
		return last.sites, nil
	}
	keep := time.Since(file.ModTime()).Abs() > settled
	servers, err := w.folder.read()
	if err != nil {
		return nil, err
	}
	sites := make([]site, len(servers))
	for i, s := range servers {
		if sites[i], err = s.site(); err != nil {
			return nil, w.folder.unreadable(err)
		}
	}
	if keep {
		w.last.Store(&reading{file, sites})
	}
	return sites, nil
}
