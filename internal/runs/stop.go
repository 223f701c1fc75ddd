package runs

import (
	"context"
	"errors"
	"fmt"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/control"
	"sbx/internal/flow"
	"sbx/internal/hint"
	"sbx/internal/last"
	"sbx/internal/text/table"
)

// Stop asks the run, batch or flow with an ID to stop, and says which that is. `last`
// is what the project in dir has started last. wait returns once it has ended.
func Stop(paths config.Paths, db *audit.DB, id, dir string) (w control.Work, wait func(context.Context) error, err error) {
	if w, err = find(paths, db, id, dir); err != nil {
		return w, nil, err
	}
	if w.Kind == control.Flow {
		if r, err := flow.Get(paths, flow.ID(w.ID)); err == nil && r.State == flow.Waiting {
			return w, nil, hint.With(fmt.Errorf("%s %w: it waits at a gate", w, control.ErrNotLive), "`sbx flow reject "+w.ID+"` ends it")
		}
	}
	if wait, err = control.Stop(paths, w); errors.Is(err, control.ErrNotLive) {
		err = hint.With(err, whatIsLive(db))
	}
	return w, wait, err
}

func find(paths config.Paths, db *audit.DB, id, dir string) (control.Work, error) {
	run, err := last.LiveRun(paths, db, audit.RunID(id), dir)
	// A batch may have the ID of a run that has ended.
	for _, w := range []control.Work{{Kind: control.Batch, ID: id}, {Kind: control.Flow, ID: id}} {
		if run.State != audit.Running && control.IsLive(paths, w) {
			return w, nil
		}
	}
	switch {
	case errors.Is(err, audit.ErrUnknownRun) && audit.RunID(id) != audit.Last:
		return control.Work{}, hint.With(fmt.Errorf("%w %.40q, nor a batch or a flow of that name that is running", audit.ErrUnknownRun, id), whatIsLive(db))
	case err != nil:
		return control.Work{}, err
	case run.Role == audit.RoleExec:
		return control.Work{}, hint.With(fmt.Errorf("%s %w by itself: it is a command in run %s", id, control.ErrNotLive, run.Parent), "end its `sbx exec`, or stop that run")
	case run.Role == audit.RoleStage && (run.State == audit.Running || audit.RunID(id) == audit.Last):
		return control.Work{Kind: control.Flow, ID: run.Parent}, nil
	case run.Parent != "" && audit.RunID(id) == audit.Last:
		return control.Work{Kind: control.Batch, ID: run.Parent}, nil
	}
	return control.Work{Kind: control.Run, ID: string(run.ID)}, nil
}

func whatIsLive(db *audit.DB) string {
	live, _ := db.LiveRuns() // a hint can do without them
	if len(live) == 0 {
		return "nothing is running; `sbx runs` lists what has"
	}
	ids := make([]audit.RunID, len(live))
	for i, run := range live {
		ids[i] = run.ID
	}
	return "these are running: " + table.FirstFew(ids, 8, " ")
}
