package apply

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/hint"
)

// A transaction takes the tree from one state to another, or leaves it as it was.
type transaction struct {
	areas
	dir, backups *os.File
	status       status
	site         site
	journal      journal

	progress    func(done, total int)
	done, total int
}

// begin opens a transaction. Until it runs, the backups stand in for its hold.
func begin(sys *system, dir, root string) (*transaction, error) {
	status, err := settledStatus(dir)
	if err != nil {
		return nil, err
	}
	t := &transaction{areas: areas{sys: sys}, status: status, site: site{ID: strings.ToLower(rand.Text()[:8]), Root: root}}
	if err := t.open(dir); err != nil {
		return nil, err
	}
	i, err := t.stat(tree)
	if err != nil {
		t.close()
		return nil, err
	}
	t.site.RootMode, t.site.RootTime, t.site.Apart = i.Mode, i.Modified, apart(t.root, t.dir)
	return t, nil
}

// resume opens the transaction that was cut short in dir.
func resume(sys *system, dir string) (t *transaction, err error) {
	t = &transaction{areas: areas{sys: sys}}
	if t.status, err = readStatus(dir); err != nil {
		return nil, err
	}
	if err := load(dir, siteFile, &t.site); err != nil {
		return nil, err
	}
	if t.status.phase != preparing {
		if err := load(dir, journalFile, &t.journal); err != nil {
			return nil, err
		}
	}
	if err := t.open(dir); err != nil {
		return nil, err
	}
	if t.site.Apart {
		t.hold, err = t.holdEntry().open(unix.O_DIRECTORY)
		if err != nil && (!absent(err) || t.status.phase == changing) {
			t.close()
			return nil, hint.With(fmt.Errorf("cannot open %s in %q: %w", t.holdEntry().name, t.site.Root, err),
				"it holds files of an interrupted plan: mount its file system, or put it back")
		}
	}
	return t, nil
}

func (t *transaction) open(dir string) (err error) {
	defer func() {
		if err != nil {
			t.close()
		}
	}()
	if t.root, err = openRoot(t.site.Root); err != nil {
		return hint.With(fmt.Errorf("cannot open the root %q: %w", t.site.Root, err),
			"it must be a folder, and its path must lead through no symlink")
	}
	if t.dir, err = openFolder(dir); err != nil {
		return err
	}
	if err := t.sys.in(t.dir, backupFolder).mkdir(); err != nil && !errors.Is(err, fs.ErrExist) {
		return explain(fmt.Errorf("cannot make a folder in %s: %w", dir, err))
	}
	t.backups, err = t.sys.in(t.dir, backupFolder).open(unix.O_DIRECTORY)
	t.hold = t.backups
	return err
}

func (t *transaction) close() {
	for _, f := range []*os.File{t.root, t.hold, t.backups, t.dir} {
		f.Close()
	}
}

// apart reports whether no rename leads from one folder to the other.
func apart(a, b *os.File) bool {
	// Two mounts of one device are apart too. Linux says so before it looks for
	// the name.
	name := ".sbx-" + rand.Text()
	return !sameDevice(a, b) || errors.Is(unix.Renameat(int(b.Fd()), name, int(a.Fd()), name), unix.EXDEV)
}

func sameDevice(a, b *os.File) bool {
	var x, y unix.Stat_t
	return unix.Fstat(int(a.Fd()), &x) == nil && unix.Fstat(int(b.Fd()), &y) == nil && x.Dev == y.Dev
}

// run makes the journal's changes, once prepare has filled the hold.
func (t *transaction) run(ctx context.Context, goal State, progress func(done, total int), prepare func() error) error {
	t.progress, t.total = progress, len(t.journal.Changes)
	for _, c := range t.journal.Changes {
		if c.To != "" && (c.From.is(newEntry) || c.From.is(spareEntry)) {
			t.total++ // it has to be built
		}
	}
	err := explain(t.attempt(ctx, goal, prepare))
	if stuck := t.settle(); stuck != nil {
		return hint.With(errors.Join(err, fmt.Errorf("cannot clean up: %w", stuck)),
			"nothing is lost: remove the cause, and the next `sbx plan` command finishes the work")
	}
	return err
}

func (t *transaction) attempt(ctx context.Context, goal State, prepare func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := t.save(siteFile, t.site); err != nil {
		return err
	}
	if err := t.enter(t.status.state, preparing); err != nil {
		return err
	}
	if err := t.dir.Sync(); err != nil {
		return err
	}
	if err := t.makeHold(); err != nil {
		return err
	}
	if err := prepare(); err != nil {
		return err
	}
	// The meter's size counts the changes begun. A size is metadata on the root's
	// file system, so it reaches the disk in order with the renames, unsynced.
	meter, err := t.sys.in(t.hold, meterName).create()
	if err != nil {
		return err
	}
	defer meter.Close()
	if err := t.save(journalFile, t.journal); err != nil {
		return err
	}
	if err := t.syncAndEnter(t.status.state, changing); err != nil {
		return err
	}
	for i, c := range t.journal.Changes {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := t.setMeter(meter, i+1); err != nil {
			return err
		}
		if err := t.make(c); err != nil {
			return failedAt(c.operation, err)
		}
		t.advance()
	}
	if t.site.Apart && goal == Applied {
		if err := t.ferry(ctx, t.hold, t.backups); err != nil {
			return fmt.Errorf("cannot back up %w", err)
		}
	}
	return t.syncAndEnter(goal, committed)
}

func (t *transaction) setMeter(meter *os.File, begun int) error {
	t.sys.beforeWrite()
	return meter.Truncate(int64(begun))
}

func (t *transaction) advance() {
	if t.done++; t.progress != nil {
		t.progress(t.done, t.total)
	}
}

func (t *transaction) make(c change) error {
	err := t.at(c.From, func(e entry) error {
		if c.expect.Exists {
			if now, err := e.stat(); err != nil {
				return err
			} else if !c.expect.same(now) {
				return ErrChanged
			}
		}
		if c.To == "" {
			return e.chmod(c.Mode)
		}
		return t.at(c.To, func(to entry) error {
			err := e.renameTo(to)
			if c.To.held() {
				return about(c.From, err) // the name in the hold means nothing to the user
			}
			return err
		})
	})
	if absent(err) || errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("%w: %w", ErrChanged, err)
	}
	return err
}

// ferry copies what the plan removed between the hold and the backups.
func (t *transaction) ferry(ctx context.Context, from, to *os.File) error {
	return t.sys.in(from, ".").each(func(e entry) error {
		if !strings.HasPrefix(e.name, oldEntry) {
			return nil
		}
		if err := clone(ctx, e, t.sys.in(to, e.name)); err != nil {
			return fmt.Errorf("%q: %w", t.journal.Names[hold.join(e.name)], err)
		}
		return nil
	})
}

func (t *transaction) enter(state State, phase phase) error {
	next := status{state, phase}
	if err := t.writeStatus(next); err != nil {
		// The write may have landed all the same, and recovery would go by it.
		if now, unread := readStatus(t.dir.Name()); unread == nil {
			t.status = now
		}
		return err
	}
	t.status = next
	return nil
}

func (t *transaction) syncAndEnter(state State, phase phase) error {
	if err := t.sync(); err != nil {
		return err
	}
	return t.enter(state, phase)
}

func (t *transaction) sync() error {
	if err := syncAll(t.root); err != nil || !t.site.Apart {
		return err
	}
	return syncAll(t.dir)
}

func explain(err error) error {
	switch {
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return hint.With(err, "free some room there and try again; `sbx plan prune` frees some in sbx's state")
	case errors.Is(err, unix.EXDEV), errors.Is(err, unix.EBUSY):
		return hint.With(err, "another file system is mounted inside the root: give it a plan of its own")
	}
	return err
}
