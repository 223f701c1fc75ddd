package last

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
)

// Run resolves a run's ID for a command that changes something. `last` is the
// run that `sbx log` and `sbx report` show, and must be of the project in dir.
func Run(paths config.Paths, db *audit.DB, id audit.RunID, dir string) (audit.RunID, error) {
	if id != audit.Last {
		return id, nil
	}
	runs, err := db.Runs()
	if err != nil || len(runs) == 0 {
		return id, err
	}
	last := runs[len(runs)-1]
	own := config.InProject(paths, cmp.Or(dir, "."), runs, func(s audit.Summary) string { return s.Project })
	if len(own) > 0 && own[len(own)-1].ID == last.ID {
		return last.ID, nil
	}
	err = errOtherProject("run", string(last.ID), cmp.Or(last.Project, "sbx proxy"), "log --run")
	if len(own) > 0 {
		err = hint.With(err, fmt.Sprintf("for this project's last run, give --run %s", own[len(own)-1].ID))
	}
	return "", err
}

// OwnRun returns the run with an ID. `last` is the last of the project in dir, whatever
// other projects have run since, and for a fork its agent's run and not its check's.
func OwnRun(paths config.Paths, db *audit.DB, id audit.RunID, dir string) (audit.Summary, error) {
	run, err := db.Run(id)
	if id != audit.Last && !errors.Is(err, audit.ErrUnknownRun) {
		return run, err
	}
	runs, listErr := db.Runs()
	if listErr != nil {
		return audit.Summary{}, listErr
	} else if id != audit.Last {
		return run, explainID(err, runs, string(id))
	}
	own := config.InProject(paths, dir, runs, func(s audit.Summary) string { return s.Project })
	for _, run := range slices.Backward(own) {
		if run.Role != audit.RoleCheck {
			return run, nil
		}
	}
	advice := "start one with `sbx run -- COMMAND`"
	if len(runs) > 0 {
		advice = fmt.Sprintf("name a run from `sbx runs`; the last one is %s, in %s", runs[len(runs)-1].ID, runs[len(runs)-1].Project)
	}
	return audit.Summary{}, hint.With(fmt.Errorf("%w in the project that you are in", audit.ErrUnknownRun), advice)
}

// LiveRun is OwnRun, but `last` is the project's last run that is still going, if one is.
func LiveRun(paths config.Paths, db *audit.DB, id audit.RunID, dir string) (audit.Summary, error) {
	run, err := OwnRun(paths, db, id, dir)
	if id != audit.Last || err != nil || run.State == audit.Running {
		return run, err
	}
	live, err := db.LiveRuns()
	for _, other := range live {
		if other.Project == run.Project {
			run = other
		}
	}
	return run, err
}

// explainID says what an ID is that no run has.
func explainID(err error, runs []audit.Summary, id string) error {
	for _, run := range slices.Backward(runs) {
		switch {
		case run.Parent == id && run.Role == audit.RoleStage:
			return hint.With(err, "that is a flow: sbx flow show "+id)
		case run.Parent == id:
			return hint.With(err, "that is a batch of forks: sbx fork show "+id)
		case run.Name == id:
			return hint.With(err, fmt.Sprintf("the last run of that name is %s", run.ID))
		}
	}
	return err
}
