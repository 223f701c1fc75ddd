package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/fork"
	"sbx/internal/hint"
	"sbx/internal/last"
	"sbx/internal/plan/store"
)

func findPlan(c *cli.Context, plans *store.Store, id store.ID, to last.Intent) (store.Record, error) {
	return last.Plan(plans, id, to, c.IsSet("digest"))
}

// notePlanAttempt keeps `last` from standing for a plan older than this command.
func notePlanAttempt(paths config.Paths, project string) error {
	if err := store.NoteAttempt(paths, ".", paths.Expand(cmp.Or(project, "."))); err != nil {
		return hint.With(fmt.Errorf("cannot record that `last` has moved on: %w", err), "name plans by their IDs until that is mended")
	}
	return nil
}

// noteRefusedRun is notePlanAttempt for a run that may have been meant to make a
// plan. Its flags may not have been parsed, and p may be empty.
func noteRefusedRun(c *cli.Context, args []string, p config.Profile) {
	if p.Stage == "" && !p.Inbox && !slices.ContainsFunc(args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return name == "--stage" || name == "--inbox" || name == "--profile"
	}) {
		return
	}
	note := withPaths(func(_ *cli.Context, paths config.Paths) error { return notePlanAttempt(paths, p.Dir) })
	reportError(c.App.ErrWriter, note(c))
}

// noteBatchStart follows each `fork`, which made the batch id or none.
func noteBatchStart(c *cli.Context, paths config.Paths, id audit.BatchID) {
	_ = withForkRecords(paths, func(r fork.Records) error { // a later use of `last` fails on the same errors
		if err := last.NoteBatchStart(r, id); err != nil {
			printError(c.App.ErrWriter, err)
		}
		return nil
	})
}

// confirmLastFlow is last.ConfirmFlow, if the argument is `last`.
func confirmLastFlow(c *cli.Context, paths config.Paths, r flow.Record, maybeMeant func(flow.Record) bool) error {
	if flow.ID(c.Args().First()) != flow.Last {
		return nil
	}
	return last.ConfirmFlow(paths, r, maybeMeant)
}

// wasReadInstead returns a test for a flow whose open gate was shown, while none of r's was.
func wasReadInstead(r flow.Record) func(flow.Record) bool {
	return func(other flow.Record) bool {
		return other.AwaitsAnswer() && other.WasShown(viewer()) && !r.WasShown(viewer())
	}
}
