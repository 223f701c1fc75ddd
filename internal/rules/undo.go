package rules

import (
	"errors"
	"fmt"
	"slices"

	"sbx/internal/audit"
	"sbx/internal/hint"
	"sbx/internal/rules/listfile"
)

// Undo takes back c, provided that it is still the [LastChange] of its list. The
// next Undo then goes one change further back. Edits made by hand since c stay.
func (e Editor) Undo(db *audit.DB, c audit.ListChange) (Result, error) {
	return e.edit(audit.ListChange{List: c.List, Why: "undoes " + c.Command, Undoes: c.ID}, func(file *listfile.Editor) error {
		changes, err := db.ListChanges()
		if err != nil {
			return err
		}
		if last, err := lastChange(e.Paths, db, changes, c.List); err != nil || last.ID != c.ID {
			return hint.With(fmt.Errorf("%s.toml has just been changed again", c.List), "look at `sbx allow history` first")
		}
		return takeBack(file, c, hint.With(fmt.Errorf("the lines that `%s` changed in %s.toml have been edited since", c.Command, c.List),
			"`sbx allow history` shows the change; take it back in an editor"))
	})
}

// Revert takes back changes that e has just made, the last first. Unlike Undo it
// works without the history, where it counts as an edit like any other.
func (e Editor) Revert(changes ...audit.ListChange) (warnings []error, err error) {
	for _, c := range slices.Backward(changes) {
		r, failed := e.Edit(c.List, "taken back", func(file *listfile.Editor) error {
			return takeBack(file, c, hint.With(fmt.Errorf("%s.toml has changed since", c.List),
				"remove the entry with `sbx allow remove` or `sbx deny remove`"))
		})
		warnings, err = append(warnings, r.Warnings...), errors.Join(err, failed)
	}
	return warnings, err
}

// takeBack reverses c in file, or returns conflict if its lines have been edited.
func takeBack(file *listfile.Editor, c audit.ListChange, conflict error) error {
	text, ok := revert(file.Text(), string(c.Before), string(c.After))
	if !ok {
		return conflict
	}
	return file.SetText(text)
}
