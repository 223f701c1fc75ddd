package importer

import (
	"fmt"
	"slices"
	"time"

	"sbx/internal/rules"
	"sbx/internal/rules/listfile"
)

// Apply merges the import into a list. source names the file, for the history.
// The outcome's notes include those of the import.
func (im Import) Apply(editor rules.Editor, list, source string) (outcome Outcome, r rules.Result, err error) {
	inForce, _, _ := rules.LoadWith(editor.Paths, list) // Edit reports a broken list, and makes a new one
	r, err = editor.Edit(list, fmt.Sprintf("from %s (%s)", source, im.Format), func(e *listfile.Editor) (err error) {
		outcome, err = im.Merge(e, time.Now(), inForce.Rules()...)
		return err
	})
	outcome.Notes = slices.Concat(im.Notes, outcome.Notes)
	return outcome, r, err
}
