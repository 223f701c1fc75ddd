package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"syscall"

	"sbx/internal/plan/apply"
)

// requestRollback keeps Prune from the plan's backups, whatever becomes of the
// rollback.
func (d *Store) requestRollback(r Record) {
	if r.State != Applied || r.Pruned {
		return
	}
	if err := apply.RequestRollback(d.folder(r.ID).work()); err != nil {
		d.noticef("cannot keep `sbx plan prune` from the backups of plan %s: %v", r.ID, err)
	}
}

// awaitsRollback reports whether a rollback of r was asked for and has not finished.
func (d *Store) awaitsRollback(r Record) bool {
	return r.State == Applied && !r.Pruned && apply.RollbackRequested(d.folder(r.ID).work())
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// overwrite replaces a JSON file within the blocks that it has, for a full disk.
func overwrite(file string, record any) error {
	raw, err := json.Marshal(record)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(file, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	// It grows first, by white space, so that running out of room leaves it whole.
	spaces := func(n int64) []byte { return bytes.Repeat([]byte{' '}, int(max(n, 0))) }
	growth := int64(len(raw)) - info.Size()
	if _, err := f.WriteAt(spaces(growth), info.Size()); err != nil {
		return err
	}
	if _, err := f.WriteAt(append(raw, spaces(-growth)...), 0); err != nil {
		return err
	}
	return f.Sync()
}
