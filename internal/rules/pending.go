package rules

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/rules/listfile"
)

// The log and a list cannot change in one step. So a change is recorded first, and
// an empty file in the state directory marks it as pending until the list is saved.
// If sbx is killed in between, the next reader looks whether the list has the change.

// markerPrefix starts a marker's name, "pending-edit.MILLISECONDS.RANDOM.LIST".
const markerPrefix = "pending-edit."

// A pendingChange is in the history, and may not be in its list yet.
type pendingChange struct {
	db     *audit.DB
	id     int64
	marker string
}

// recordPending adds c to the history. The caller holds the list's lock, and
// calls finish once the list is saved or has failed to be.
func recordPending(paths config.Paths, c audit.ListChange) (_ *pendingChange, err error) {
	db, err := audit.Open(paths.Log())
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			db.Close()
		}
	}()
	if err := resolvePending(paths, db, c.List, string(c.Before)); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(paths.State, fmt.Sprintf("%s%d.*.%s", markerPrefix, c.Time.UnixMilli(), c.List))
	if err != nil {
		return nil, err
	}
	file.Close()
	id, err := db.RecordListChange(c)
	if err != nil {
		_ = os.Remove(file.Name()) // or the next edit does
		return nil, err
	}
	return &pendingChange{db, id, file.Name()}, nil
}

// finish drops the record unless the list was saved. If that fails, the change
// stays pending.
func (p *pendingChange) finish(saved bool) error {
	defer p.db.Close()
	if !saved {
		if err := p.db.DropListChange(p.id); err != nil {
			return err
		}
	}
	_ = os.Remove(p.marker) // or the next edit does
	return nil
}

// A marker is the file of a pending change, which its list and time identify.
type marker struct {
	path, list string
	time       int64 // in milliseconds
}

func markers(paths config.Paths) (found []marker, err error) {
	entries, err := os.ReadDir(paths.State)
	for _, entry := range entries {
		name, ok := strings.CutPrefix(entry.Name(), markerPrefix)
		if parts := strings.SplitN(name, ".", 3); ok && len(parts) == 3 {
			when, _ := strconv.ParseInt(parts[0], 10, 64) // no record has the time 0
			found = append(found, marker{filepath.Join(paths.State, entry.Name()), parts[2], when})
		}
	}
	return found, err
}

// resolveAllPending drops the changes that were recorded, and never made.
func resolveAllPending(paths config.Paths, db *audit.DB) error {
	pending, err := markers(paths)
	for _, m := range pending {
		err = errors.Join(err, listfile.Edit(paths.Lists(), m.list, func(file *listfile.Editor) error {
			return resolvePending(paths, db, m.list, file.Text())
		}))
	}
	return err
}

// resolvePending drops the pending changes of list that are not in its text. The
// caller holds the list's lock.
func resolvePending(paths config.Paths, db *audit.DB, list, text string) error {
	pending, err := markers(paths)
	if err != nil {
		return err
	}
	for _, m := range pending {
		if m.list != list {
			continue
		}
		if err := dropUnlessMade(db, m, text); err != nil {
			return err
		}
		if err := os.Remove(m.path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

func dropUnlessMade(db *audit.DB, m marker, text string) error {
	changes, err := db.ListChanges()
	i := slices.IndexFunc(changes, func(c audit.ListChange) bool { return c.List == m.list && c.Time.UnixMilli() == m.time })
	if i < 0 {
		return err
	}
	c, err := db.ListChange(changes[i].ID)
	if err != nil {
		return err
	}
	if _, ok := revert(text, string(c.Before), string(c.After)); ok && !lacks(text, c) {
		return nil
	}
	return db.DropListChange(c.ID)
}
