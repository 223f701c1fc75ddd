package guest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"sbx/internal/backend/transfer"
	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
	"sbx/internal/statefile"
	"sbx/launcher"
)

// A store is what a guest keeps on its disk:
//
//	trees/KEY/N/  a copy of one of the host's trees, which one run at a time uses
//	homes/KEY/    a private home
//	runs/NAME/    which copies hold a run's work, until the host has got it
//
// An enclosure's copies and home are at their paths in the sandbox instead.
type store struct {
	dir, runDir string
	enclosed    bool
	runLock     *statefile.Handle

	mu    sync.Mutex
	trees []tree
	locks []*statefile.Handle
}

// A tree is a copy with its place in the sandbox. A run's record has those whose changes are wanted.
type tree struct {
	wire.Tree
	Copy transfer.Copy
	Own  []string // what the guest has put in it
}

const (
	recordFile = "record"
	keptFile   = "kept" // in a copy that no other run may take
	keepIdle   = 30 * 24 * time.Hour
)

func storeDir() string {
	if kitDir() == wire.KitDir { // in a container
		return launcher.ReservedDir + "/state"
	}
	return filepath.Dir(filepath.Dir(kitDir()))
}

func openStore(ctx context.Context, o wire.Open) (s *store, err error) {
	s = &store{dir: storeDir(), enclosed: o.Enclosure != nil}
	s.runDir = filepath.Join(s.dir, "runs", filepath.Base(o.Name))
	if err := os.MkdirAll(s.runDir, 0o700); err != nil {
		return nil, err
	}
	// The guest of a broken stream holds this until it has noticed, and has ended the command.
	ctx, cancel := context.WithTimeout(ctx, 90*time.Second)
	defer cancel()
	if s.runLock, err = statefile.Lock(ctx, s.runDir, statefile.Exclusive); errors.Is(err, fs.ErrNotExist) && o.Fetch {
		return s, nil
	} else if err != nil {
		return nil, fmt.Errorf("the run is still going on there: %w", err)
	}
	for _, key := range o.Forget {
		_, _ = fstree.Remove(s.home(key)), os.Remove(s.home(key)+".lock") // it only takes room
	}
	record, err := os.Open(filepath.Join(s.runDir, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	defer record.Close()
	return s, gob.NewDecoder(record).Decode(&s.trees)
}

func (s *store) home(key string) string { return filepath.Join(s.dir, "homes", filepath.Base(key)) }

// take returns a copy that is the run's until close. done follows its update.
func (s *store) take(ctx context.Context, t wire.Tree) (c transfer.Copy, done func(), err error) {
	copies := filepath.Join(s.dir, "trees", filepath.Base(t.Key))
	if err := os.MkdirAll(copies, 0o700); err != nil {
		return c, nil, err
	}
	copyIn := func(dir string) transfer.Copy {
		c := transfer.Copy{Dir: filepath.Join(dir, "files"), State: filepath.Join(dir, "state"), Fixed: !t.Writable}
		if s.enclosed {
			c.Dir = t.Path
		}
		if t.File {
			if c.Only = filepath.Base(t.Path); s.enclosed {
				c.Dir = filepath.Dir(t.Path)
			}
		}
		return c
	}
	// Runs that begin together wait for the first upload, and take their files from that.
	first, err := statefile.Lock(ctx, copies, statefile.Exclusive)
	if err != nil {
		return c, nil, err
	}
	dir, lock, err := lockFree(copies)
	if err != nil {
		first.Unlock()
		return c, nil, err
	}
	c, done = copyIn(dir), first.Unlock
	states, _ := fs.Glob(os.DirFS(copies), "*/state")
	for _, state := range states {
		if other := filepath.Join(copies, filepath.Dir(state)); other != dir && len(c.Others) < 3 {
			c.Others = append(c.Others, copyIn(other))
		}
	}
	if len(states) > 0 {
		first.Unlock()
		done = func() {}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.locks, s.trees = append(s.locks, lock), append(s.trees, tree{Tree: t, Copy: c})
	return c, done, nil
}

func lockFree(copies string) (string, *statefile.Handle, error) {
	for n := 0; ; n++ {
		dir := filepath.Join(copies, strconv.Itoa(n))
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return "", nil, err
		}
		lock, err := statefile.TryLock(dir, statefile.Exclusive)
		switch {
		case errors.Is(err, statefile.ErrLocked):
			continue
		case err != nil:
			return "", nil, err
		case !isKept(dir):
			return dir, lock, os.Chtimes(dir, time.Time{}, time.Now())
		}
		lock.Unlock()
	}
}

func isKept(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, keptFile))
	return err == nil
}

func (t tree) keptFile() string { return filepath.Join(filepath.Dir(t.Copy.State), keptFile) }

func (s *store) wanted() []tree {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.trees), func(t tree) bool { return !t.Wanted })
}

// keep holds the copies for this run, whatever becomes of this process.
func (s *store) keep() error {
	var record bytes.Buffer
	trees := s.wanted()
	if err := gob.NewEncoder(&record).Encode(trees); err != nil {
		return err
	}
	err := os.WriteFile(filepath.Join(s.runDir, recordFile), record.Bytes(), 0o600)
	for _, t := range trees {
		err = cmp.Or(err, os.WriteFile(t.keptFile(), []byte(filepath.Base(s.runDir)), 0o600))
	}
	return err
}

func (s *store) changes(ctx context.Context, each func(transfer.Change, io.Reader) error) error {
	for _, t := range s.wanted() {
		if err := t.Copy.Changes(ctx, t.Path, t.Own, each); err != nil {
			return err
		}
	}
	return nil
}

// release undoes keep. The record goes first, since a copy that is free may become another's.
func (s *store) release() error {
	if err := os.RemoveAll(filepath.Join(s.runDir, recordFile)); err != nil {
		return err
	}
	for _, t := range s.wanted() {
		_ = os.Remove(t.keptFile()) // or it only takes room
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, lock := range s.locks {
		lock.Unlock()
	}
	s.trees, s.locks = nil, nil
	return nil
}

var errHasWork = errors.New("there is work")

// close keeps the run's copies only if the command has changed them.
func (s *store) close() {
	defer s.runLock.Unlock()
	if _, err := os.Lstat(filepath.Join(s.runDir, recordFile)); err == nil {
		if s.changes(context.Background(), func(transfer.Change, io.Reader) error { return errHasWork }) != nil {
			return
		}
	}
	_, _ = s.release(), os.Remove(s.runDir)
	if !s.enclosed {
		s.prune()
	}
}

// hasWork reports whether a run may have changes that the host has not got.
func hasWork() bool {
	records, _ := fs.Glob(os.DirFS(storeDir()), "runs/*/"+recordFile)
	return len(records) > 0
}

// prune removes the copies, and the other versions of sbx, that no run has used for long.
func (s *store) prune() {
	_ = os.Chtimes(kitDir(), time.Time{}, time.Now())
	for _, pattern := range []string{"trees/*/*", "kits/*"} {
		names, _ := fs.Glob(os.DirFS(s.dir), pattern)
		for _, name := range names {
			dir := filepath.Join(s.dir, name)
			if info, err := os.Stat(dir); err != nil || time.Since(info.ModTime()) < keepIdle {
				continue
			}
			if lock, err := statefile.TryLock(dir, statefile.Exclusive); err == nil {
				if !isKept(dir) {
					_ = fstree.Remove(dir) // the next run tries again
				}
				lock.Unlock()
			}
		}
	}
}
