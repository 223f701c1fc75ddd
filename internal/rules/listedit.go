// Package rules changes allowlists on the record, so that each change can be
// shown later and taken back.
package rules

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/diff"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
)

// A Cause is what led to a change.
type Cause struct{ Command, Why string }

// Edit is allowlists.Edit, with the change recorded in the log. A broken log must
// not keep anybody from withdrawing a rule, so that is only told to warn.
func Edit(paths config.Paths, list string, cause Cause, warn func(error), change func(*allowlists.Editor) error) error {
	return edit(paths, audit.ListChange{List: list, Command: cause.Command, Why: cause.Why}, warn, change)
}

func edit(paths config.Paths, record audit.ListChange, warn func(error), change func(*allowlists.Editor) error) error {
	record.List = strings.TrimSuffix(record.List, ".toml")
	var db *audit.DB
	var marker string
	var logErr error
	// Recording under the list's lock keeps the history in the order of the edits.
	err := allowlists.Edit(paths.Lists(), record.List, func(e *allowlists.Editor) error {
		before := e.Text()
		if err := change(e); err != nil || e.Text() == before && record.Undoes == 0 {
			return err
		}
		record.Time, record.Before, record.After = time.Now(), []byte(before), []byte(e.Text())
		if db, logErr = audit.Open(paths.Log()); logErr == nil {
			logErr = resolvePending(paths, db, record.List, before)
		}
		if logErr == nil {
			record.ID, marker, logErr = recordPending(paths, db, record)
		}
		return nil
	})
	if db != nil {
		defer db.Close()
	}
	switch {
	case err != nil && record.ID != 0:
		if dropErr := db.DropListChange(record.ID); dropErr != nil {
			return errors.Join(err, dropErr) // the change stays pending
		}
	case err == nil && logErr != nil:
		warn(fmt.Errorf("the list is changed, but its history is not: %w", logErr))
	}
	if marker != "" {
		_ = os.Remove(marker) // or the next edit does
	}
	return err
}

// Diff returns the unified difference between two versions of a file.
func Diff(name, before, after string) string {
	text := string(diff.Diff(name, []byte(before), name, []byte(after)))
	_, text, _ = strings.Cut(text, "\n") // the line that imitates a command
	return text
}

// ChangedLines returns the lines that a change removed and added, each after a
// "-" or a "+", without those that only hold brackets.
func ChangedLines(c audit.ListChange) []string {
	var lines []string
	for line := range strings.Lines(Diff("", string(c.Before), string(c.After))) {
		sign, text := line[:1], strings.TrimSuffix(strings.TrimSpace(line[1:]), ",")
		header := strings.HasPrefix(line, "--- ") || strings.HasPrefix(line, "+++ ")
		if (sign == "+" || sign == "-") && !header && text != "" && text != "]" && !strings.HasSuffix(text, "[") {
			lines = append(lines, sign+" "+text)
		}
	}
	return lines
}
