// Package serveaddr records where `sbx serve` listens, so that other processes can
// keep sandboxes away from it and link to its pages.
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
	// remembered is how many servers are kept on record, besides those that are live.
	remembered = 16

	// lockPatience outlasts those who only look whether a lock is held.
	lockPatience = 5 * time.Second

	// maxBacklog is more than the kernel queues for a listener by default.
	maxBacklog = 1 << 16
)

// A server is one `sbx serve`, live or not.
type server struct {
	Listen netip.AddrPort `json:"listen"`
	URL    string         `json:"url,omitempty"`
}

// A folder holds the record and the locks.
type folder string

func folderOf(paths config.Paths) folder { return folder(filepath.Join(paths.State, "beacon")) }

func (f folder) record() string { return filepath.Join(string(f), "servers.json") }

func (f folder) lockOf(s server) string {
	return filepath.Join(string(f), fmt.Sprintf("%.8x.lock", sha256.Sum256([]byte(s.Listen.String()+" "+s.URL))))
}

// Announce records a live server until withdraw is called or the process ends.
// public may be nil. The caller must not have accepted a connection yet.
func Announce(paths config.Paths, listen netip.AddrPort, public *url.URL) (withdraw func(), err error) {
	s := server{Listen: listen}
	if public != nil {
		s.URL = (&url.URL{Scheme: public.Scheme, Host: public.Host, Path: strings.TrimRight(public.Path, "/")}).String()
	}
	held, err := folderOf(paths).add(s)
	if err != nil {
		return nil, fmt.Errorf("cannot record the server's address, which keeps sandboxes away from it: %w", err)
	}
	return held.Unlock, nil
}

// TurnAway closes the connections that wait at listener. A server calls it just
// after Announce, since a proxy had no reason to refuse those that came before.
func TurnAway(listener *net.TCPListener) error {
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
	f := folderOf(paths)
	servers, _ := f.read() // a message is better without its link than not sent
	i := max(0, slices.IndexFunc(servers, func(s server) bool { return s.URL != "" && f.isLive(s) }))
	if len(servers) == 0 || servers[i].URL == "" {
		return ""
	}
	return servers[i].URL + "/" + page
}

// add puts s first in the record, and returns the lock that keeps it live.
func (f folder) add(s server) (*statefile.Handle, error) {
	if _, err := s.site(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return nil, err
	}
	editing, err := lock(f.record() + ".lock")
	if err != nil {
		return nil, err
	}
	defer editing.Unlock()
	earlier, err := f.read()
	if err != nil {
		return nil, err
	}
	held, err := lock(f.lockOf(s))
	if err != nil {
		return nil, err
	}
	servers := []server{s}
	for _, old := range earlier {
		if old != s && (len(servers) < remembered || f.isLive(old)) {
			servers = append(servers, old)
		}
	}
	if err := statefile.WriteJSON(f.record(), servers); err != nil {
		held.Unlock()
		return nil, err
	}
	return held, nil
}

// read returns the newest server first.
func (f folder) read() (servers []server, err error) {
	text, err := os.ReadFile(f.record())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &servers)
	}
	if err != nil {
		return nil, f.unreadable(err)
	}
	return servers, nil
}

func (f folder) unreadable(err error) error {
	return hint.With(fmt.Errorf("cannot tell where `sbx serve` listens: %w", err), "stop `sbx serve`, and remove "+f.record())
}

// isLive takes a server for live when it cannot tell.
func (f folder) isLive(s server) bool {
	held, _ := statefile.Lease(f.lockOf(s)).Held()
	return held
}

func lock(path string) (*statefile.Handle, error) {
	return statefile.LockWithin(lockPatience, path, statefile.Exclusive|statefile.Create)
}
