package apply

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// cleanUp empties staging once the tree is in its final state.
func (t *transaction) cleanUp() error {
	// These backups were copied to the tree. Later edits may need their space.
	if t.crossDevice() && t.status == (status{RolledBack, committed}) {
		if err := t.sys.in(t.backups, ".").each(entry.removeAll); err != nil {
			return err
		}
	}
	if t.staging != nil {
		if err := t.sys.in(t.staging, ".").each(t.cleanUpEntry); err != nil {
			return err
		}
	}
	if t.crossDevice() {
		t.staging.Close() // NFS and FUSE keep a hidden name for what is removed while open
		if err := t.inWritableRoot(t.stagingEntry().removeAll); err != nil {
			return err
		}
	}
	if _, changesRoot := t.journal.Before[tree]; t.crossDevice() && (t.status.phase != committed || !changesRoot) {
		t.setTimes(map[location]int64{tree: t.header.RootTime}) // only staging has changed it
	}
	if t.status.phase == committed {
		t.setTimes(t.journal.After)
	}
	if t.status.state == Applied {
		return nil
	}
	if err := t.sys.in(t.backups, ".").each(entry.removeAll); err != nil {
		return err
	}
	if t.status.phase == undone {
		t.saveChangeTimes()
	}
	return t.sys.in(t.dir, recordFile).removeAll()
}

// cleanUpEntry deletes or keeps one entry of staging. It deletes only what is known to
// be sbx's own or to have a backup.
func (t *transaction) cleanUpEntry(e entry) error {
	p := staging.join(e.name)
	switch {
	case p.is(oldPrefix) && t.status.state == Applied:
		return t.cleanUpBackup(e)
	case t.status.phase == preparing, p.is(trashPrefix):
		return e.removeAll()
	}
	i, err := e.stat()
	if err != nil {
		return err
	}
	if err := e.makeWritable(i); err != nil {
		return err
	}
	made, ours := t.journal.Made[p]
	if p.is(wrapperPrefix) || ours && made.matches(context.Background(), e) {
		if !i.Mode.IsDir() {
			return e.removeAll()
		}
		if names, err := e.list(); err == nil && len(names) == 0 {
			return e.removeAll()
		}
	}
	if !t.crossDevice() {
		return t.keep(e, entry.renameTo)
	}
	if err := t.keep(e, t.copyOut); err != nil {
		return err
	}
	return discard(e)
}

// cleanUpBackup deals with something that the plan removed and that stays removed.
func (t *transaction) cleanUpBackup(e entry) error {
	// It may have been edited while an interrupted rollback had it in the tree.
	if changeSum, ok := t.journal.Restored[staging.join(e.name)]; ok && t.status.phase == undone && e.changeSum() != changeSum {
		if err := t.keep(e, t.copyOut); err != nil {
			return err
		}
	}
	if t.crossDevice() {
		return discard(e)
	}
	return nil
}

// discard marks e as trash, to be removed with staging. The rename comes first, so
// that a cleanup after a kill cannot take a half-removed entry for an edit.
func discard(e entry) error { return e.renameTo(entry{e.sys, e.dir, trashPrefix + e.name}) }

// changeSum sums the sizes and times of the files in e, which any edit changes. What
// cannot be read is left out. The journal stores the sum.
func (e entry) changeSum() (sum int64) {
	if i, _ := e.stat(); !i.Mode.IsDir() {
		return i.Size + i.Modified
	}
	_ = e.each(func(child entry) error {
		sum += child.changeSum()
		return nil
	})
	return sum
}

// keep puts an entry of staging in the directory that Kept lists.
func (t *transaction) keep(e entry, put func(from, to entry) error) error {
	p := staging.join(e.name)
	path := filepath.Join(t.dir.Name(), keptDir, t.header.ID+"-"+e.name)
	name := cmp.Or(t.journal.Names[p], e.name)
	if p.is(wrapperPrefix) {
		path, name = filepath.Split(path)
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	opened, err := openDir(path)
	if err != nil {
		return err
	}
	defer opened.Close()
	return put(e, t.sys.in(opened, name))
}

// copyOut copies from staging. The copy gets its name only when it is whole.
func (t *transaction) copyOut(from, to entry) error {
	if _, err := to.stat(); err == nil {
		return t.sync() // an earlier try got this far
	}
	partial := t.sys.in(t.dir, partialCopy)
	if err := partial.removeAll(); err != nil {
		return err
	}
	if err := clone(context.Background(), from, partial); err != nil {
		return explain(err)
	}
	i, err := partial.stat()
	if err != nil {
		return err
	}
	if err := errors.Join(partial.makeWritable(i), t.sync()); err != nil {
		return err
	}
	return errors.Join(partial.renameTo(to), t.sync())
}

// kept lists what this transaction kept.
func (t *transaction) kept() ([]string, error) {
	all, err := Kept(t.dir.Name())
	var ours []string
	for _, path := range all {
		if strings.HasPrefix(filepath.Base(filepath.Dir(path)), t.header.ID) {
			ours = append(ours, path)
		}
	}
	return ours, err
}
