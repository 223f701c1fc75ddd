package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Every lock is a flock, which ends with its process: so one that can be taken
// shows that whoever left work behind is dead.

// A wait on flock cannot be cancelled, so a wait for a turn is made of tries.
const retryEvery = 20 * time.Millisecond

var errTaken = errors.New("the lock is taken")

// lock opens path and locks it, until the file is closed.
func lock(path string, flag, how int) (*os.File, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), how)
	}
	if err == nil {
		return f, nil
	}
	f.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errTaken
	}
	return nil, fmt.Errorf("cannot lock %s: %w", path, err)
}

func (d *Desk) lockNamed(name string, how int) (*os.File, error) {
	return lock(filepath.Join(d.dir, locksFolder, name), os.O_RDWR|os.O_CREATE, how)
}

// exclusively runs f, which must be brief, while nobody else changes a record.
func (d *Desk) exclusively(f func() error) error {
	held, err := d.lockNamed("records", unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer held.Close()
	return f()
}

// A turn is the sole right to change a tree. It is an exclusive lock for the
// root and a shared one for each folder above, so that nested roots take turns
// and others do not.
type turn []*os.File

func (t turn) end() {
	for _, f := range t {
		f.Close()
	}
}

func (d *Desk) tryTurn(root string) (t turn, err error) {
	for dir, how := root, unix.LOCK_EX; ; dir, how = filepath.Dir(dir), unix.LOCK_SH {
		f, err := d.lockNamed(digestOf([]byte(dir)), how|unix.LOCK_NB)
		if err != nil {
			t.end()
			return nil, err
		}
		if t = append(t, f); dir == filepath.Dir(dir) {
			return t, nil
		}
	}
}

// tryPlan takes the turn of a plan's root, and locks the plan's folder too. The
// files in .locks can be deleted, and a live apply would then pass for a dead one.
func (d *Desk) tryPlan(r Record) (turn, error) {
	t, err := d.tryTurn(r.Root)
	if err != nil {
		return nil, err
	}
	held, err := lock(string(d.folder(r.ID)), os.O_RDONLY, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		t.end()
		return nil, err
	}
	return append(t, held), nil
}

func (d *Desk) awaitTurn(ctx context.Context, r Record) (turn, error) {
	for {
		if t, err := d.tryPlan(r); !errors.Is(err, errTaken) {
			return t, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(retryEvery):
		}
	}
}

// A claim is a scratch folder, which is locked for as long as its maker lives.
type claim struct {
	dir  string
	held *os.File
}

func (c *claim) release() { c.held.Close() }

// discard removes the folder. What it cannot remove, a later Open tries again.
func (c *claim) discard() {
	_ = os.RemoveAll(c.dir)
	c.release()
}

func (d *Desk) newClaim(parent string) (*claim, error) {
	c := &claim{}
	err := d.exclusively(func() (err error) { // or it could pass for abandoned before it is locked
		if c.dir, err = os.MkdirTemp(filepath.Join(d.dir, parent), randomName()); err == nil {
			c.held, err = lock(c.dir, os.O_RDONLY, unix.LOCK_EX)
		}
		return err
	})
	return c, err
}

// abandoned takes over the claims in parent whose makers are gone.
func (d *Desk) abandoned(parent string) (claims []*claim, err error) {
	err = d.exclusively(func() error {
		entries, err := os.ReadDir(filepath.Join(d.dir, parent))
		for _, e := range entries {
			dir := filepath.Join(d.dir, parent, e.Name())
			if held, err := lock(dir, os.O_RDONLY, unix.LOCK_EX|unix.LOCK_NB); err == nil {
				claims = append(claims, &claim{dir, held})
			}
		}
		return err
	})
	return claims, err
}
