package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/fork"
	"sbx/internal/hint"
	"sbx/internal/plan/store"
)

// An intent is what a command does with what `last` stands for. Both mean the last
// of the project that the user is in. Where that has none, a command that only
// reads takes another project's, and one that changes something is refused.
type intent int

const (
	toRead intent = iota
	toChange
)

func errOtherProject(kind, id, project, show string) error {
	return hint.With(fmt.Errorf("`last` would be %s %s, which is for %s and not for the project that you are in", kind, id, project),
		fmt.Sprintf("if you mean it, name it by its ID; `sbx %s %s` shows it", show, id))
}

func findPlan(c *cli.Context, d *store.Desk, id store.ID, to intent) (store.Record, error) {
	if id != store.Last {
		return d.Get(id)
	}
	r, own, err := d.Last(".")
	switch {
	case err != nil || to == toRead:
		return r, err
	case !own:
		return r, errOtherProject("plan", string(r.ID), r.Root, "plan show")
	case c.IsSet("digest"):
		return r, nil
	}
	return r, d.ConfirmShown(r)
}

// notePlanAttempt keeps `last` from standing for a plan older than this command.
func notePlanAttempt(project string) error {
	paths, err := config.Locate()
	if err == nil {
		err = store.NoteAttempt(paths, ".", paths.Expand(cmp.Or(project, ".")))
	}
	if err != nil {
		return hint.With(fmt.Errorf("cannot record that `last` has moved on: %w", err), "name plans by their IDs until that is mended")
	}
	return nil
}

// noteRefusedRun is notePlanAttempt for a run that may have been meant to make a
// plan. Its flags may not have been parsed, and p may be empty.
func noteRefusedRun(c *cli.Context, p config.Profile) {
	args := c.Lineage()[1].Args().Slice()
	if i := slices.Index(args, "--"); i >= 0 {
		args = args[:i]
	}
	if p.Stage == "" && !p.Inbox && !slices.ContainsFunc(args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return name == "--stage" || name == "--inbox" || name == "--profile"
	}) {
		return
	}
	if err := notePlanAttempt(p.Dir); err != nil {
		printError(c.App.ErrWriter, err)
	}
}

// supersededFile marks the folder of a project's last flow or batch once a later
// start there has failed, or was for another project. `last` would have meant that one.
const supersededFile = "superseded"

func supersede(dir string) error {
	if err := os.WriteFile(filepath.Join(dir, supersededFile), nil, 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return hint.With(fmt.Errorf("cannot record that `last` has moved on: %w", err), "use IDs until that is mended")
	}
	return nil
}

func checkNotSuperseded(kind, id, dir string) error {
	if _, err := os.Lstat(filepath.Join(dir, supersededFile)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return hint.With(fmt.Errorf("%s %s is not `last`: a later start here failed, or was for another project", kind, id), "if you mean it, name it by its ID")
}

// noteFlowStart follows each `flow run`, which made the flow id or none.
func noteFlowStart(c *cli.Context, id flow.ID) {
	paths, err := config.Locate()
	if err != nil {
		return // the start has said so
	}
	own, _ := flow.InProject(paths, ".") // findFlow fails on the same error
	if len(own) > 0 && !slices.ContainsFunc(own, func(r flow.Record) bool { return r.ID == id }) {
		if err := supersede(own[0].Dir); err != nil {
			printError(c.App.ErrWriter, err)
		}
	}
}

// noteBatchStart is noteFlowStart for `fork`.
func noteBatchStart(c *cli.Context, id audit.BatchID) {
	_ = withForkRecords(func(r fork.Records) error { // findBatch fails on the same errors
		batches, err := r.Batches()
		own := config.InProject(r.Paths, ".", batches, func(b audit.Batch) string { return b.Repo })
		if len(own) > 0 && !slices.ContainsFunc(own, func(b audit.Batch) bool { return b.ID == id }) {
			if err := supersede(own[len(own)-1].Dir); err != nil {
				printError(c.App.ErrWriter, err)
			}
		}
		return err
	})
}

func findFlow(paths config.Paths, id flow.ID, to intent) (flow.Record, error) {
	r, err := flow.Get(paths, id)
	if err != nil || id != flow.Last {
		return r, err
	}
	switch own, err := flow.InProject(paths, "."); {
	case err != nil:
		return r, err
	case len(own) > 0 && to == toChange:
		return own[0], checkNotSuperseded("flow", string(own[0].ID), own[0].Dir)
	case len(own) > 0:
		return own[0], nil
	case to == toChange:
		return r, errOtherProject("flow", string(r.ID), r.Target, "flow show")
	}
	return r, nil
}

// confirmLastFlow refuses `last` for r if the user may have meant another flow of the project.
func confirmLastFlow(c *cli.Context, paths config.Paths, r flow.Record, maybeMeant func(flow.Record) bool) error {
	if flow.ID(c.Args().First()) != flow.Last {
		return nil
	}
	own, err := flow.InProject(paths, ".")
	for _, other := range own {
		if other.ID != r.ID && maybeMeant(other) {
			return hint.With(fmt.Errorf("`last` is now flow %s, which may have started after you read flow %s", r.ID, other.ID),
				fmt.Sprintf("name the flow by its ID; `sbx flow show %s` shows the new one", r.ID))
		}
	}
	return err
}

// wasReadInstead returns a test for a flow whose open gate was shown, while none of r's was.
func wasReadInstead(r flow.Record) func(flow.Record) bool {
	return func(other flow.Record) bool {
		return awaitsAnswer(other) && other.WasShown(viewer()) && !r.WasShown(viewer())
	}
}

// findBatch lets a later batch from a URL, which has no project, be read as the last in any.
func findBatch(r fork.Records, id audit.BatchID, to intent) (audit.Batch, error) {
	if id != audit.Last {
		return r.Batch(id)
	}
	batches, err := r.Batches()
	if err != nil || len(batches) == 0 {
		return audit.Batch{}, cmp.Or(err, audit.ErrNoBatch)
	}
	own := config.InProject(r.Paths, ".", batches, func(b audit.Batch) string { return b.Repo })
	last := batches[len(batches)-1]
	for _, b := range slices.Backward(batches) {
		if len(own) > 0 && b.ID == own[len(own)-1].ID {
			if to == toChange {
				err = checkNotSuperseded("batch", string(b.ID), b.Dir)
			}
			return b, err
		} else if len(own) > 0 && b.URL != "" {
			last = b
			break
		}
	}
	if to == toChange {
		return last, errOtherProject("batch", string(last.ID), cmp.Or(last.URL, last.Repo), "fork show")
	}
	return last, nil
}

// findOwnRun settles a run's ID for a command that changes something. `last` is the
// run that `sbx log` and `sbx report` show, and must be of the project in dir.
func findOwnRun(db *audit.DB, id audit.RunID, dir string) (audit.RunID, error) {
	if id != audit.Last {
		return id, nil
	}
	paths, locateErr := config.Locate()
	runs, err := db.Runs()
	if err = errors.Join(locateErr, err); err != nil || len(runs) == 0 {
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
