package last

import (
	"cmp"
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
	if id != audit.Last {
		return db.Run(id)
	}
	runs, err := db.Runs()
	if err != nil {
		return audit.Summary{}, err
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
