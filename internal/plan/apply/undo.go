package apply

import (
	"crypto/rand"
	"os"
	"strings"
)

// finish brings the transaction to an end from wherever it stands. It may be
// cut short and run again any number of times.
func (t *transaction) finish() error {
	if t.status.phase == idle {
		return nil
	}
	if t.status.phase == changing {
		if err := t.undo(); err != nil {
			return err
		}
		if err := t.syncAndEnter(t.status.state, undone); err != nil {
			return err
		}
	}
	if err := t.cleanUp(); err != nil {
		return err
	}
	return t.syncAndEnter(t.status.state, idle)
}

// undo takes back the changes that the progress file counts, last first.
func (t *transaction) undo() error {
	progressFile, err := t.sys.in(t.staging, progressName).open(os.O_WRONLY)
	if err != nil {
		return about(staging.join(progressName), err)
	}
	defer progressFile.Close()
	stat, err := progressFile.Stat()
	if err != nil {
		return err
	}
	begun := int(stat.Size())
	if begun > len(t.journal.Changes) {
		return unreadable(progressName)
	}
	for i := begun - 1; i >= 0; i-- {
		c := t.journal.Changes[i]
		if c.To == "" {
			err = t.undoChmod(c)
		} else {
			err = t.undoRename(c, i == begun-1)
		}
		if err != nil {
			return err
		}
		if err := t.recordProgress(progressFile, i); err != nil {
			return err
		}
	}
	t.setTimes(t.journal.Before)
	return nil
}

// undoChmod leaves a mode that is not the one it set.
func (t *transaction) undoChmod(c change) error {
	now, err := t.stat(c.From)
	if !now.Exists || now.Mode.Type() != c.Mode.Type() || now.Mode.Perm() != c.Mode.Perm() {
		return err
	}
	return t.at(c.From, func(e entry) error { return e.chmod(c.Was) })
}

// undoRename takes back c. If it is in doubt, it may not have been made, or be
// undone already.
func (t *transaction) undoRename(c change, inDoubt bool) error {
	if to, err := t.stat(c.To); !to.Exists {
		return err
	}
	from, err := t.stat(c.From)
	if err != nil {
		return err
	}
	// With both names taken, one of them is someone else's. No one else makes
	// names in staging.
	if from.Exists && inDoubt && !c.To.inStaging() {
		return nil
	}
	if err := t.clearWay(c.From, false); err != nil {
		return err
	}
	return t.rename(c.To, c.From)
}

// clearWay makes p a directory or else a free name, whatever people did to the tree
// while the transaction lay interrupted. What is in the way will be kept.
func (t *transaction) clearWay(p location, wantDir bool) error {
	now, err := t.stat(p)
	switch {
	case err != nil || wantDir && now.Mode.IsDir():
		return err
	case now.Exists:
		err = t.setAside(p, now)
	default:
		err = t.clearWay(p.parent(), true)
	}
	if err != nil || !wantDir {
		return err
	}
	return t.at(p, entry.mkdir)
}

// setAside moves p into a directory of staging, where it keeps its name.
func (t *transaction) setAside(p location, i info) error {
	wrapper := staging.join(wrapperPrefix + strings.ToLower(rand.Text()[:8]))
	if err := t.at(wrapper, entry.mkdir); err != nil {
		return err
	}
	if err := t.at(p, func(e entry) error { return e.makeWritable(i) }); err != nil {
		return err
	}
	return t.rename(p, wrapper.join(p.name()))
}

// setTimes goes as far as it can: only a directory's owner may set its time, and
// some file systems keep none.
func (t *transaction) setTimes(times map[location]int64) {
	for p, modified := range times {
		if now, _ := t.stat(p); now.Mode.IsDir() && now.Modified != modified {
			_ = t.at(p, func(e entry) error { return e.setTime(modified) })
		}
	}
}
