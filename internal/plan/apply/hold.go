package apply

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// holdEntry is the hold of a root that is apart from the backups.
func (t *transaction) holdEntry() entry { return t.sys.in(t.root, ".sbx-hold-"+t.site.ID) }

func (t *transaction) makeHold() (err error) {
	if !t.site.Apart {
		return nil
	}
	t.hold = nil
	if err := t.inOpenRoot(t.holdEntry().mkdir); err != nil {
		return about(tree, err)
	}
	t.hold, err = t.holdEntry().open(unix.O_DIRECTORY)
	return err
}

// inOpenRoot calls do while the root is writable.
func (t *transaction) inOpenRoot(do func() error) error {
	root := t.sys.in(t.root, ".")
	i, err := root.stat()
	if err != nil {
		return err
	}
	if i.Mode = t.site.RootMode; !i.locked() {
		return do()
	}
	if err := root.unlock(i); err != nil {
		return err
	}
	return errors.Join(do(), root.chmod(t.site.RootMode))
}

// tidy clears up once the tree is in its final state.
func (t *transaction) tidy() error {
	// These backups were copied to the tree. Later edits may need their room.
	if t.site.Apart && t.status == (status{RolledBack, committed}) {
		if err := t.sys.in(t.backups, ".").each(entry.removeAll); err != nil {
			return err
		}
	}
	if t.hold != nil {
		if err := t.sys.in(t.hold, ".").each(t.sweep); err != nil {
			return err
		}
	}
	if t.site.Apart {
		t.hold.Close() // NFS and FUSE keep a stand-in for what is removed while open
		if err := t.inOpenRoot(t.holdEntry().removeAll); err != nil {
			return err
		}
	}
	if _, changesRoot := t.journal.Before[tree]; t.site.Apart && (t.status.phase != committed || !changesRoot) {
		t.setTimes(map[place]int64{tree: t.site.RootTime}) // only the hold has changed it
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
		t.restamp()
	}
	return t.sys.in(t.dir, recordFile).removeAll()
}

// sweep deals with one entry of the hold. It deletes only what is known to be
// sbx's own or to have a backup.
func (t *transaction) sweep(e entry) error {
	p := hold.join(e.name)
	switch {
	case p.is(oldEntry) && t.status.state == Applied:
		return t.sweepBackup(e)
	case t.status.phase == preparing, p.is(junkEntry):
		return e.removeAll()
	}
	i, err := e.stat()
	if err != nil {
		return err
	}
	if err := e.unlock(i); err != nil {
		return err
	}
	made, ours := t.journal.Made[p]
	if p.is(boxEntry) || ours && made.matches(context.Background(), e) {
		if !i.Mode.IsDir() {
			return e.removeAll()
		}
		if names, err := e.list(); err == nil && len(names) == 0 {
			return e.removeAll()
		}
	}
	if !t.site.Apart {
		return t.keep(e, entry.renameTo)
	}
	if err := t.keep(e, t.copyOut); err != nil {
		return err
	}
	return discard(e)
}

// sweepBackup deals with something that the plan removed and that stays removed.
func (t *transaction) sweepBackup(e entry) error {
	// It may have been edited while an interrupted rollback had it in the tree.
	if tally, ok := t.journal.Restored[hold.join(e.name)]; ok && t.status.phase == undone && e.tally() != tally {
		if err := t.keep(e, t.copyOut); err != nil {
			return err
		}
	}
	if t.site.Apart {
		return discard(e)
	}
	return nil
}

// discard leaves e to go with the hold. It loses its name before it loses
// anything else, so that no later sweep takes what is left of it for an edit.
func discard(e entry) error { return e.renameTo(entry{e.sys, e.folder, junkEntry + e.name}) }

// tally sums the sizes and times of the files in e, which any edit changes.
// What cannot be read counts for nothing.
func (e entry) tally() (sum int64) {
	if i, _ := e.stat(); !i.Mode.IsDir() {
		return i.Size + i.Modified
	}
	_ = e.each(func(child entry) error {
		sum += child.tally()
		return nil
	})
	return sum
}

// keep puts an entry of the hold in the folder that Kept lists.
func (t *transaction) keep(e entry, put func(from, to entry) error) error {
	p := hold.join(e.name)
	path := filepath.Join(t.dir.Name(), keptFolder, t.site.ID+"-"+e.name)
	name := cmp.Or(t.journal.Names[p], e.name)
	if p.is(boxEntry) {
		path, name = filepath.Split(path)
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	folder, err := openFolder(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return put(e, t.sys.in(folder, name))
}

// copyOut copies from the hold. The copy gets its name only when it is whole.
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
	if err := errors.Join(partial.unlock(i), t.sync()); err != nil {
		return err
	}
	return errors.Join(partial.renameTo(to), t.sync())
}

// kept lists what this transaction kept.
func (t *transaction) kept() ([]string, error) {
	all, err := Kept(t.dir.Name())
	var ours []string
	for _, path := range all {
		if strings.HasPrefix(filepath.Base(filepath.Dir(path)), t.site.ID) {
			ours = append(ours, path)
		}
	}
	return ours, err
}
