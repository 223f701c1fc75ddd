package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/job"
	"sbx/internal/plan"
	"sbx/internal/plan/inbox"
	"sbx/internal/plan/stage"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/table"
	"sbx/internal/text/units"
	"sbx/internal/workspace"
)

// runForPlans runs a job with --stage or --inbox, and says which plans it left.
func runForPlans(c *cli.Context, j job.Job) (job.Result, error) {
	var plans *store.Store
	err := notePlanAttempt(j.Paths, j.Profile.Dir)
	if err == nil {
		plans, err = store.Open(j.Paths, j.Config, sandbox.DescribeProject)
	}
	if err != nil {
		job.RecordRefusal(c.Context, j, err)
		return job.Result{Code: job.ExitFailed}, err
	}
	defer closePlans(c, plans)
	printNotices(c, plans)
	if j.Profile.Inbox {
		return runWithInbox(c, j, plans)
	}
	return runStaged(c, j, plans)
}

func runWithInbox(c *cli.Context, j job.Job, plans *store.Store) (job.Result, error) {
	w := inbox.New(j.Paths, plans)
	j.Workspace = w
	result, err := runJob(c, j)
	for _, submitted := range w.Results {
		notice(c, "%s", submitted)
	}
	if len(w.Results) == 0 && err == nil {
		notice(c, "the command left no plan in $SBX_INBOX")
	}
	return result, err
}

func runStaged(c *cli.Context, j job.Job, plans *store.Store) (job.Result, error) {
	w := &interruptibleStage{progress: term.NewProgress(c.App.ErrWriter)}
	w.Stage = workspace.Stage{Store: plans, Kind: stage.Kind(j.Profile.Stage), Description: describeRun(j), Progress: w.progress.Counter("copying")}
	j.Workspace = w
	result, err := runJob(c, j)
	if w.signal != 0 {
		result.Code, result.Exit.Signal = 128+int(w.signal), w.signal
	}
	printLeftOut(c, w.LeftOut, w.Plan.LeftOutDir)
	switch {
	case w.Unchanged:
		reportError(c.App.ErrWriter, notePlanAttempt(j.Paths, j.Profile.Dir)) // another run may have made a plan meanwhile
		if err == nil {
			notice(c, "nothing changed that a plan can hold, so there is none")
		}
	case w.Submitted:
		announcePlan(c, w.Plan)
	}
	return result, err
}

// An interruptibleStage shows the progress of its copy, and gives it up at a signal.
type interruptibleStage struct {
	workspace.Stage
	progress *term.Progress
	signal   syscall.Signal
}

func (s *interruptibleStage) Prepare(ctx context.Context, p plan.Project) (sandbox.Layout, error) {
	defer s.progress.Clear()
	ctx, stop := term.CancelOnSignal(ctx, term.StopSignals()...)
	layout, err := s.Stage.Prepare(ctx, p)
	if s.signal = stop(); s.signal != 0 {
		err = errors.New("interrupted while staging; the command did not run")
	}
	return layout, err
}

// checkPlanFlags catches what would otherwise run in a way that was not meant.
func checkPlanFlags(c *cli.Context, j job.Job) error {
	if j.Profile.Stage != "" && j.Profile.Inbox {
		return hint.With(errors.New("--stage and --inbox do not go together"), "choose one; --stage=false and --inbox=false overrule a profile")
	}
	word := config.Staging(j.Command[0])
	if (word == config.StageCopy || word == config.StageOverlay) && c.String("stage") == "true" {
		return hint.With(fmt.Errorf("%q would be the command", word), fmt.Sprintf("write --stage=%s; to run a program of that name, write --stage=copy", word))
	}
	return nil
}

// describeRun leaves the arguments out, since they may hold a secret.
func describeRun(j job.Job) string {
	if j.Profile.Name != "" {
		return j.Profile.Name
	}
	return "changes made by " + printable.Word(j.Command[0])
}

func announcePlan(c *cli.Context, record store.Record) {
	sum := describeTotals(record.Totals)
	if record.Problems > 0 {
		sum += ", " + units.Count(record.Problems, "problem")
	}
	notice(c, "plan %s: %s", record.ID, sum)
	notice(c, "the project is unchanged; next: sbx plan show %s", record.ID)
}

func printLeftOut(c *cli.Context, leftOut []stage.LeftOut, dir string) {
	if len(leftOut) == 0 {
		return
	}
	notice(c, "%s left out of the plan", units.Count(len(leftOut), "change"))
	t := table.New(c.App.ErrWriter)
	for _, l := range leftOut[:min(len(leftOut), maxSummaryRows)] {
		t.Row("  "+l.Path, l.Why)
	}
	_ = t.Flush()
	if more := len(leftOut) - maxSummaryRows; more > 0 {
		fmt.Fprintf(c.App.ErrWriter, "  and %d more\n", more)
	}
	if dir != "" {
		notice(c, "the files that were left out are kept in %s", printable.Word(dir))
	}
}
