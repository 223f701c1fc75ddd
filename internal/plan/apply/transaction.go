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

	"sbx/internal/fstree"
	"sbx/internal/hint"
)

// A transaction takes the tree from one state to another, or leaves it as it was.
type transaction struct {
	areas
	dir, backups *os.File
	status       status
	header       header
	journal      journal

	progress    func(done, total int)
	done, total int
}

// begin opens a transaction. Until it runs, its staging directory is that of the
// backups.
func begin(sys *system, dir, root string) (*transaction, error) {
	status, err := settledStatus(dir)
	if err != nil {
		return nil, err
	}
	t := &transaction{areas: areas{sys: sys}, status: status, header: header{ID: strings.ToLower(rand.Text()[:8]), Root: root}}
	if err := t.open(dir); err != nil {
		return nil, err
	}
	i, err := t.stat(tree)
	if err != nil {
		t.close()
		return nil, err
	}
	t.header.RootMode, t.header.RootTime, t.header.Apart = i.Mode, i.Modified, crossDevice(t.root, t.dir)
	return t, nil
}

// resume opens the transaction that was cut short in dir.
func resume(sys *system, dir string) (t *transaction, err error) {
	t = &transaction{areas: areas{sys: sys}}
	if t.status, err = readStatus(dir); err != nil {
		return nil, err
	}
	if err := load(dir, headerFile, &t.header); err != nil {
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
	if t.crossDevice() {
		t.staging, err = t.stagingEntry().open(unix.O_DIRECTORY)
		if err != nil && (!absent(err) || t.status.phase == changing) {
			t.close()
			return nil, hint.With(fmt.Errorf("cannot open %s in %q: %w", t.stagingEntry().name, t.header.Root, err),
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
	if t.root, err = openRoot(t.header.Root); err != nil {
		return hint.With(fmt.Errorf("cannot open the root %q: %w", t.header.Root, err),
			"it must be a folder, and its path must lead through no symlink")
	}
	if t.dir, err = openDir(dir); err != nil {
		return err
	}
	if err := t.sys.in(t.dir, backupDir).mkdir(); err != nil && !errors.Is(err, fs.ErrExist) {
		return explain(fmt.Errorf("cannot make a folder in %s: %w", dir, err))
	}
	t.backups, err = t.sys.in(t.dir, backupDir).open(unix.O_DIRECTORY)
	t.staging = t.backups
	return err
}

// rootID returns the zero ID if the system does not know it.
func (t *transaction) rootID() fstree.ID {
	info, _ := fstree.Fstat(t.root)
	return info.ID
}

func (t *transaction) close() {
	for _, f := range []*os.File{t.root, t.staging, t.backups, t.dir} {
		f.Close()
	}
}

// run makes the journal's changes, once prepare has filled staging.
func (t *transaction) run(ctx context.Context, goal State, progress func(done, total int), prepare func() error) error {
	t.progress, t.total = progress, len(t.journal.Changes)
	for _, c := range t.journal.Changes {
		if c.To != "" && (c.From.is(newPrefix) || c.From.is(remadePrefix)) {
			t.total++ // it has to be built
		}
	}
	err := explain(t.attempt(ctx, goal, prepare))
	if stuck := t.finish(); stuck != nil {
		return hint.With(errors.Join(err, fmt.Errorf("cannot clean up: %w", stuck)),
			"nothing is lost: remove the cause, and the next `sbx plan` command finishes the work")
	}
	return err
}

func (t *transaction) attempt(ctx context.Context, goal State, prepare func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := t.save(headerFile, t.header); err != nil {
		return err
	}
	if err := t.enter(t.status.state, preparing); err != nil {
		return err
	}
	if err := t.dir.Sync(); err != nil {
		return err
	}
	if err := t.makeStaging(); err != nil {
		return err
	}
	if err := prepare(); err != nil {
		return err
	}
	// The progress file's size counts the changes begun. A size is metadata on the root's
	// file system, so it reaches the disk in order with the renames, unsynced.
	progressFile, err := t.sys.in(t.staging, progressName).create()
	if err != nil {
		return err
	}
	defer progressFile.Close()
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
		if err := t.recordProgress(progressFile, i+1); err != nil {
			return err
		}
		if err := t.make(c); err != nil {
			return failedAt(c.operation, err)
		}
		t.advance()
	}
	if t.crossDevice() && goal == Applied {
		if err := t.copyBackups(ctx, t.staging, t.backups); err != nil {
			return fmt.Errorf("cannot back up %w", err)
		}
	}
	return t.syncAndEnter(goal, committed)
}

func (t *transaction) recordProgress(progressFile *os.File, begun int) error {
	t.sys.beforeWrite()
	return progressFile.Truncate(int64(begun))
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
			if c.To.inStaging() {
				return about(c.From, err) // the name in staging means nothing to the user
			}
			return err
		})
	})
	if absent(err) || errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("%w: %w", ErrChanged, err)
	}
	return err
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
	if err := syncAll(t.root); err != nil || !t.crossDevice() {
		return err
	}
	return syncAll(t.dir)
}

func explain(err error) error {
	switch {
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return hint.With(err, "free some room there and try again; `sbx clean` frees some in sbx's state")
	case errors.Is(err, unix.EXDEV), errors.Is(err, unix.EBUSY):
		return hint.With(err, "another file system is mounted inside the root: give it a plan of its own")
	}
	return err
}
