// Package serveaddr records where `sbx serve` listens, so that other processes can
// keep sandboxes away from it and link to its pages. A server calls [Announce],
// and a proxy asks a [Blocker].
//
// One file lists the addresses of the last servers. A server is live while it
// holds its lock, so one that was killed needs no cleaning up.
package serveaddr

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/statefile"
)

// DefaultPort is where `sbx serve` listens unless it is told otherwise.
const DefaultPort = 7878

const (
	// maxRemembered is how many servers are kept on record, besides those that are live.
	maxRemembered = 16

	// lockTimeout is ample for those who only check whether a lock is held.
	lockTimeout = 5 * time.Second

	// maxBacklog is more than the kernel queues for a listener by default.
	maxBacklog = 1 << 16
)

// A server is one `sbx serve`, live or not. It is stored, so its tags must not change.
type server struct {
	Listen netip.AddrPort `json:"listen"`
	URL    string         `json:"url,omitempty"`
}

// A stateDir holds the record and the locks.
type stateDir string

func stateDirOf(paths config.Paths) stateDir {
	return stateDir(filepath.Join(paths.State, "beacon"))
}

func (d stateDir) record() string { return filepath.Join(string(d), "servers.json") }

func (d stateDir) lockOf(s server) string {
	return filepath.Join(string(d), fmt.Sprintf("%.8x.lock", sha256.Sum256([]byte(s.Listen.String()+" "+s.URL))))
}

// Announce records a live server until withdraw is called or the process ends.
// public may be nil. The caller must not have accepted a connection yet.
func Announce(paths config.Paths, listen netip.AddrPort, public *url.URL) (withdraw func(), err error) {
	s := server{Listen: listen}
	if public != nil {
		s.URL = (&url.URL{Scheme: public.Scheme, Host: public.Host, Path: strings.TrimRight(public.Path, "/")}).String()
	}
	held, err := stateDirOf(paths).add(s)
	if err != nil {
		return nil, fmt.Errorf("cannot record the server's address, which keeps sandboxes away from it: %w", err)
	}
	return held.Unlock, nil
}

// DropBacklog closes the connections that wait at listener. A server calls it just
// after Announce, since a proxy had no reason to refuse those that came before.
func DropBacklog(listener *net.TCPListener) error {
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	var failed error
	err = raw.Control(func(fd uintptr) {
		for range maxBacklog {
			switch conn, _, err := syscall.Accept(int(fd)); {
			case err == nil:
				_ = syscall.Close(conn)
			case errors.Is(err, syscall.EAGAIN):
				return
			case !errors.Is(err, syscall.EINTR) && !errors.Is(err, syscall.ECONNABORTED):
				failed = os.NewSyscallError("accept", err)
				return
			}
		}
	})
	return errors.Join(err, failed)
}

// Link returns the address of a page, such as "#/denied", at the --url of the
// newest live server that has one, or else of the last server. Without one it is "".
func Link(paths config.Paths, page string) string {
	d := stateDirOf(paths)
	servers, _ := d.read() // a message is better without its link than not sent
	i := max(0, slices.IndexFunc(servers, func(s server) bool { return s.URL != "" && d.isLive(s) }))
	if len(servers) == 0 || servers[i].URL == "" {
		return ""
	}
	return servers[i].URL + "/" + page
}

// add puts s first in the record, and returns the lock that keeps it live.
func (d stateDir) add(s server) (*statefile.Handle, error) {
	if _, err := s.endpoint(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	editing, err := lock(d.record() + ".lock")
	if err != nil {
		return nil, err
	}
	defer editing.Unlock()
	earlier, err := d.read()
	if err != nil {
		return nil, err
	}
	held, err := lock(d.lockOf(s))
	if err != nil {
		return nil, err
	}
	servers := []server{s}
	for _, old := range earlier {
		if old != s && (len(servers) < maxRemembered || d.isLive(old)) {
			servers = append(servers, old)
		}
	}
	if err := statefile.WriteJSON(d.record(), servers); err != nil {
		held.Unlock()
		return nil, err
	}
	return held, nil
}

// read returns the newest server first.
func (d stateDir) read() (servers []server, err error) {
	text, err := os.ReadFile(d.record())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &servers)
	}
	if err != nil {
		return nil, d.unreadable(err)
	}
	return servers, nil
}

func (d stateDir) unreadable(err error) error {
	return hint.With(fmt.Errorf("cannot tell where `sbx serve` listens: %w", err), "stop `sbx serve`, and remove "+d.record())
}

// isLive says yes if it cannot tell.
func (d stateDir) isLive(s server) bool {
	held, _ := statefile.Lease(d.lockOf(s)).Held()
	return held
}

func lock(path string) (*statefile.Handle, error) {
	return statefile.LockWithin(lockTimeout, path, statefile.Exclusive|statefile.Create)
}
