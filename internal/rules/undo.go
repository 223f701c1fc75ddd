package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
)

// ErrNothingToUndo means that every change has been taken back, or none was made.
var ErrNothingToUndo = errors.New("there is no change to undo")

// Undo takes back the last change that still stands, to list or, if that is "",
// to any list. Edits made by hand since then stay. It returns the change.
func Undo(paths config.Paths, db *audit.DB, list, command string, warn func(error)) (audit.ListChange, error) {
	last, err := LastStanding(paths, db, list)
	if err != nil {
		return last, err
	}
	return last, UndoChange(paths, db, last, command, warn)
}

// UndoChange takes back last, provided that it is still the last change that
// stands in its list.
func UndoChange(paths config.Paths, db *audit.DB, last audit.ListChange, command string, warn func(error)) error {
	record := audit.ListChange{List: last.List, Command: command, Why: "undoes " + last.Command, Undoes: last.ID}
	return edit(paths, record, warn, func(e *allowlists.Editor) error {
		changes, err := db.ListChanges()
		if err != nil {
			return err
		}
		if again, err := lastStanding(paths, db, changes, last.List); err != nil || again.ID != last.ID {
			return hint.With(fmt.Errorf("%s.toml has just been changed again", last.List), "look at `sbx allow history` first")
		}
		text, ok := revert(e.Text(), string(last.Before), string(last.After))
		if !ok {
			return hint.With(fmt.Errorf("the lines that `%s` changed in %s.toml have been edited since", last.Command, last.List),
				"`sbx allow history` shows the change; take it back in an editor")
		}
		return e.SetText(text)
	})
}

// LastStanding returns the change that Undo would take back.
func LastStanding(paths config.Paths, db *audit.DB, list string) (audit.ListChange, error) {
	changes, err := History(paths, db)
	if err != nil {
		return audit.ListChange{}, err
	}
	return lastStanding(paths, db, changes, list)
}

// lastStanding passes over a change that its list does not have: it was taken back
// by hand, or recorded and never made.
func lastStanding(paths config.Paths, db *audit.DB, changes []audit.ListChange, list string) (audit.ListChange, error) {
	undone := map[int64]bool{}
	texts := map[string]string{} // of each list, before the changes that were passed
	for _, c := range slices.Backward(changes) {
		if list != "" && list != c.List {
			continue
		}
		c, err := db.ListChange(c.ID)
		if err != nil {
			return c, err
		}
		text, known := texts[c.List]
		if !known { // a list that cannot be read is for the edit to report
			text, _, err = allowlists.Preview(paths.Lists(), c.List, func(*allowlists.Editor) error { return nil })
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

// lacks reports whether the lines that c changed stand in text as they were before
// it, between the same neighbours.
func lacks(text string, c audit.ListChange) bool {
	if before, after := string(c.Before), string(c.After); text == before || text == after {
		return text != after
	}
	const edge = "\x00\n" // the neighbour of the first and last lines
	was, is, start, end := compareLines(edge+string(c.Before)+edge, edge+string(c.After)+edge)
	has := func(lines []string) bool {
		return strings.Contains("\n"+edge+text+edge, "\n"+strings.Join(lines[start-1:len(lines)-max(0, end-1)], ""))
	}
	return has(was) && !has(is)
}

// compareLines returns the lines of two texts, and how many they share at each end.
func compareLines(before, after string) (was, is []string, start, end int) {
	was, is = slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	for start < min(len(was), len(is)) && was[start] == is[start] {
		start++
	}
	for start+end < min(len(was), len(is)) && was[len(was)-1-end] == is[len(is)-1-end] {
		end++
	}
	return was, is, start, end
}

// revert turns after back into before within current, which may have been edited
// elsewhere. The changed lines must stand there once, beside a line that they had
// beside them: that keeps an entry from going back into the wrong array.
func revert(current, before, after string) (string, bool) {
	if current == after {
		return before, true
	}
	was, is, start, end := compareLines(before, after)
	for _, context := range [][2]int{{1, 1}, {1, 0}, {0, 1}} {
		from, to := max(0, start-context[0]), max(0, end-context[1])
		changed, original := strings.Join(is[from:len(is)-to], ""), strings.Join(was[from:len(was)-to], "")
		// A closing bracket alone does not say which array it closes.
		if strings.Trim(changed, "] \t\r\n") != "" && strings.Count("\n"+current, "\n"+changed) == 1 {
			return strings.Replace("\n"+current, "\n"+changed, "\n"+original, 1)[1:], true
		}
	}
	return "", false
}
