package inbox

import (
	"context"

	"sbx/internal/audit"
	"sbx/internal/plan/store"
)

// A Workspace shows the project read-only, beside an Inbox. Collecting submits
// the plans that the command left there.
type Workspace struct {
	*Inbox
	Store *store.Store

	Results []Result // set by Collect
}

// Collect implements workspace.Workspace.
func (w *Workspace) Collect(_ context.Context, run audit.RunID) (err error) {
	w.Results, err = w.Finish(w.Store, run)
	return err
}
