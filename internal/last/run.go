package last

import (
	"cmp"
	"fmt"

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
