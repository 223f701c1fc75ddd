package rules

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
)

// The log and a list cannot change in one step. So a change is recorded first, and
// an empty file in the state folder marks it as pending until the list is saved.
// If sbx is killed, whoever comes next asks the list whether the change was made.

const markerPrefix = "pending-edit."

type marker struct {
	path, list string
	time       int64 // the record's, in milliseconds
}

// recordPending adds c to the history. The caller removes the marker.
func recordPending(paths config.Paths, db *audit.DB, c audit.ListChange) (id int64, marker string, err error) {
	file, err := os.CreateTemp(paths.State, fmt.Sprintf("%s%d.*.%s", markerPrefix, c.Time.UnixMilli(), c.List))
	if err != nil {
		return 0, "", err
	}
	file.Close()
	id, err = db.RecordListChange(c)
	return id, file.Name(), err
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

// History returns the changes that were made, oldest first, without their texts.
func History(paths config.Paths, db *audit.DB) ([]audit.ListChange, error) {
	pending, err := markers(paths)
	for _, m := range pending {
		err = errors.Join(err, allowlists.Edit(paths.Lists(), m.list, func(e *allowlists.Editor) error {
			return resolvePending(paths, db, m.list, e.Text())
		}))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether an interrupted edit was made: %w", err)
	}
	return db.ListChanges()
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
