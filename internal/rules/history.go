package rules

import (
	"errors"
	"fmt"
	"slices"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
)

// ErrNothingToUndo means that every change has been taken back, or none was made.
var ErrNothingToUndo = errors.New("there is no change to undo")

// History returns the changes that were made, oldest first, without their texts.
func History(paths config.Paths, db *audit.DB) ([]audit.ListChange, error) {
	if err := resolveAllPending(paths, db); err != nil {
		return nil, fmt.Errorf("cannot tell whether an interrupted edit was made: %w", err)
	}
	return db.ListChanges()
}

// LastAction returns the latest change that has not been taken back, with the others
// of its action, the last first. If list is set, that change is to it or to one that it includes.
func LastAction(paths config.Paths, db *audit.DB, list string) ([]audit.ListChange, error) {
	changes, err := History(paths, db)
	if err != nil {
		return nil, err
	}
	var lists []string
	if list != "" {
		set, _ := LoadList(paths, list) // an undo may be what mends it
		lists = append(set.Lists(), list)
	}
	last, err := lastChange(paths, db, changes, lists...)
	if err != nil {
		return nil, err
	}
	var action []audit.ListChange
	for _, c := range slices.Backward(changes) {
		undone := slices.ContainsFunc(changes, func(later audit.ListChange) bool { return c.Action() == last.Action() && later.Undoes == c.ID })
		if c.ID == last.ID || c.Action() == last.Action() && !undone {
			if c, err = db.ListChange(c.ID); err != nil {
				return nil, err
			}
			action = append(action, c)
		}
	}
	return action, nil
}

// lastChange looks at the changes to lists, or at all. It skips those that a list does
// not have: they were taken back by hand, or recorded and never made.
func lastChange(paths config.Paths, db *audit.DB, changes []audit.ListChange, lists ...string) (audit.ListChange, error) {
	undone := map[int64]bool{}
	texts := map[string]string{} // of each list, before the changes that were skipped
	for _, c := range slices.Backward(changes) {
		if lists != nil && !slices.Contains(lists, c.List) {
			continue
		}
		c, err := db.ListChange(c.ID)
		if err != nil {
			return c, err
		}
		text, known := texts[c.List]
		if !known { // if the list cannot be read, the undo reports that
			var file *allowlists.List
			if file, err = allowlists.ReadList(paths.Lists(), c.List); err == nil {
				text = file.Text
			}
		}
		if err == nil && lacks(text, c) {
			texts[c.List] = text
			continue
		}
		if c.Undoes == 0 && !undone[c.ID] {
			return c, nil
		}
		undone[c.Undoes], texts[c.List] = true, string(c.Before)
	}
	return audit.ListChange{}, ErrNothingToUndo
}
