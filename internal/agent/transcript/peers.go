package transcript

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/internal/fstree"
	"sbx/internal/statefile"
)

// peers are the runs that share a private home. Each has a leased directory, with a
// file for every transcript that it has claimed. Those stay until the last run leaves.
type peers struct {
	dir, own string
	lease    *statefile.Handle
	earlier  []string // the directories of runs that had ended before this one

	byProcess  map[int]string // the sessions that Claude Code has registered
	registered map[string]bool
}

func joinPeers(dir string) (p *peers, err error) {
	p = &peers{dir: dir, byProcess: map[int]string{}, registered: map[string]bool{}}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if p.dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	defer p.lock().Unlock()
	p.earlier = slices.DeleteFunc(p.others(), isLive)
	if p.own, err = os.MkdirTemp(p.dir, ""); err != nil {
		return nil, err
	}
	p.lease, _ = statefile.Lease(p.own).Acquire() // without locks, every run counts as live
	return p, os.Mkdir(p.registry(), 0o700)
}

// lock returns nil where there are no locks, or a peer is suspended.
func (p *peers) lock() *statefile.Handle {
	lock, _ := statefile.LockWithin(time.Second, p.dir, statefile.Exclusive)
	return lock
}

func (p *peers) others() (dirs []string) {
	entries, _ := os.ReadDir(p.dir)
	for _, entry := range entries {
		if dir := filepath.Join(p.dir, entry.Name()); dir != p.own {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func isLive(dir string) bool {
	held, _ := statefile.Lease(dir).Held()
	return held
}

func (p *peers) leave() {
	lock := p.lock()
	defer lock.Unlock()
	p.lease.Unlock()
	if others := p.others(); lock != nil && !slices.ContainsFunc(others, isLive) {
		for _, dir := range append(others, p.own) {
			_ = fstree.Remove(dir) // the next run tries again
		}
	}
}

// How sure a run is of a transcript, and whose that turns out to be.
type (
	certainty int
	owner     int
)

const (
	ifAlone certainty = iota
	ifFirst
	surely
)

const (
	undecided owner = iota
	ours
	theirs
)

func (p *peers) claim(name string, how certainty) owner {
	defer p.lock().Unlock()
	mark := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	others := slices.DeleteFunc(p.others(), func(dir string) bool { return slices.Contains(p.earlier, dir) })
	claimed := slices.ContainsFunc(others, func(dir string) bool {
		_, err := os.Lstat(filepath.Join(dir, mark))
		return err == nil
	})
	switch {
	case how != surely && claimed:
		return theirs
	case how == ifAlone && slices.ContainsFunc(others, isLive):
		return undecided
	}
	_ = os.WriteFile(filepath.Join(p.own, mark), nil, 0o600) // or a peer shows it too
	return ours
}

func (p *peers) registry() string { return filepath.Join(p.own, "sessions") }

// readRegistry remembers the entries, since each goes when its process ends.
func (p *peers) readRegistry() {
	root, err := os.OpenRoot(p.registry())
	if err != nil {
		return
	}
	defer root.Close()
	find(root, "*.json", func(name string, _ int64) {
		pid, nameErr := strconv.Atoi(strings.TrimSuffix(name, ".json"))
		f, err := open(root, name, 0)
		if err != nil {
			return
		}
		defer f.Close()
		if nameErr != nil || len(p.registered) >= maxEntries || len(p.byProcess) >= maxEntries {
			return
		}
		text, _ := io.ReadAll(io.LimitReader(f, 4096))
		if id := idIn(text); id != "" {
			p.byProcess[pid], p.registered[id] = id, true
		}
	})
}

func (p *peers) isRegistered(id string) bool { return p.registered[id] }

func (p *peers) sessionOf(pid int) string { return p.byProcess[pid] }
