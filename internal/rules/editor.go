package rules

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/rules/listfile"
)

// An Editor changes lists on behalf of one command.
type Editor struct {
	Paths   config.Paths
	Command string // what the history names as the cause of each change
	DryRun  bool   // work out each change, but save and record nothing

	action *int64 // the ID of the first change since Together
}

// Together returns an editor whose changes are one action, which one Undo takes back.
func (e Editor) Together() Editor {
	e.action = cmp.Or(e.action, new(int64))
	return e
}

// A Result describes an edit that succeeded.
type Result struct {
	// Change has the list's text before and after. Its ID is 0 if the text is
	// the same, or the change is not in the history.
	Change audit.ListChange

	// FromPreset is true if the edit created a list with the name of a preset.
	// Such a list starts out by including that preset.
	FromPreset bool

	// Warnings are failures that did not stop the edit. The caller shows them.
	Warnings []error
}

// Edit calls change with the list locked, and saves and records what it did.
//
// A broken log must not keep anybody from withdrawing a rule. So a change that
// cannot be recorded is still made, and the Result has a warning.
func (e Editor) Edit(list, why string, change func(*listfile.Editor) error) (Result, error) {
	return e.edit(audit.ListChange{List: strings.TrimSuffix(list, ".toml"), Why: why}, change)
}

// edit is Edit for the list, reason and undone change that c names.
func (e Editor) edit(c audit.ListChange, change func(*listfile.Editor) error) (Result, error) {
	if e.DryRun {
		file, err := listfile.Open(e.Paths.Lists(), c.List)
		if err != nil {
			return Result{}, err
		}
		c.Before = []byte(file.Text())
		err = change(file)
		c.After = []byte(file.Text())
		return Result{Change: c}, err
	}
	if e.action != nil {
		c.PartOf = *e.action
	}
	var pending *pendingChange
	var logErr error
	existed := e.exists(c.List)
	// Recording under the list's lock keeps the history in the order of the edits.
	err := listfile.Edit(e.Paths.Lists(), c.List, func(file *listfile.Editor) error {
		before := file.Text()
		if err := change(file); err != nil {
			return err
		}
		c.Command, c.Time, c.Before, c.After = e.Command, time.Now(), []byte(before), []byte(file.Text())
		if file.Text() != before || c.Undoes != 0 {
			pending, logErr = recordPending(e.Paths, c)
		}
		return nil
	})
	if pending != nil {
		c.ID = pending.id
		if dropErr := pending.finish(err == nil); dropErr != nil {
			err = errors.Join(err, dropErr)
		}
	}
	if err != nil {
		return Result{}, err
	}
	if e.action != nil {
		*e.action = c.Action()
	}
	r := Result{Change: c, FromPreset: !existed && e.exists(c.List) && slices.Contains(allowlists.Presets(), c.List)}
	if logErr != nil {
		r.Warnings = []error{fmt.Errorf("the list is changed, but its history is not: %w", logErr)}
	}
	return r, nil
}

func (e Editor) exists(list string) bool {
	_, err := os.Lstat(listFile(e.Paths, list))
	return err == nil
}
