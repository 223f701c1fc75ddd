package rules

import (
	"errors"
	"fmt"
	"slices"

	"sbx/internal/audit"
	"sbx/internal/hint"
	"sbx/internal/rules/listfile"
)

// Undo takes back all of an action from [LastAction] or, if a list has changed again,
// none. The next Undo then goes one further back. Edits made by hand since stay.
func (e Editor) Undo(db *audit.DB, action []audit.ListChange) (warnings []error, err error) {
	trial := e
	trial.DryRun, e = true, e.Together()
	for i, c := range action {
		if !slices.ContainsFunc(action[:i], func(later audit.ListChange) bool { return later.List == c.List }) {
			if _, err := trial.undo(db, c); err != nil {
				return nil, err
			}
		}
	}
	for _, c := range action {
		r, err := e.undo(db, c)
		if warnings = append(warnings, r.Warnings...); err != nil {
			return warnings, err
		}
	}
	return warnings, nil
}

func (e Editor) undo(db *audit.DB, c audit.ListChange) (Result, error) {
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
// works without the history.
func (e Editor) Revert(changes ...audit.ListChange) (warnings []error, err error) {
	for _, c := range slices.Backward(changes) {
		r, failed := e.edit(audit.ListChange{List: c.List, Why: "taken back", Undoes: c.ID}, func(file *listfile.Editor) error {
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
