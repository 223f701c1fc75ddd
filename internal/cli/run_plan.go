package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/plan/inbox"
	"sbx/internal/plan/stage"
	"sbx/internal/plan/store"
	"sbx/internal/run"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// runForPlans runs a job with --stage or --inbox, and submits what it leaves.
func runForPlans(c *cli.Context, job run.Job) (run.Result, error) {
	if err := notePlanAttempt(job.Profile.Dir); err != nil {
		return run.Result{Code: run.ExitFailed}, err
	}
	d, err := store.Open(job.Paths, job.Settings)
	if err != nil {
		return run.Result{Code: run.ExitFailed}, err
	}
	defer closeDesk(c, d)
	printNotices(c, d)
	var workspace interface {
		run.Workspace
		submit(id audit.RunID) error
	}
	if job.Profile.Inbox {
		workspace = inboxRun{c, d, inbox.New(job.Paths)}
	} else {
		workspace = &stagedRun{c: c, desk: d, kind: stage.Kind(job.Profile.Stage), description: describeRun(job)}
	}
	job.Workspace = workspace
	result, err := runAndSumUp(c, job)
	if stop, ok := errors.AsType[interruption](err); ok {
		result.Code, result.Exit.Signal = 128+int(stop.signal), stop.signal
	}
	submitErr := workspace.submit(result.ID)
	if errors.Is(submitErr, store.ErrNoChanges) { // another run may have made a plan meanwhile
		reportError(c.App.ErrWriter, notePlanAttempt(job.Profile.Dir))
	}
	switch {
	case errors.Is(submitErr, store.ErrNoChanges):
		if err == nil {
			notice(c, "nothing changed that a plan can hold, so there is none")
		}
	case submitErr != nil:
		printError(c.App.ErrWriter, submitErr)
		if result.Code == 0 {
			result.Code = run.ExitFailed
		}
	}
	return result, err
}

// checkPlanFlags catches what would otherwise run in a way that was not meant.
func checkPlanFlags(c *cli.Context, job run.Job) error {
	if job.Profile.Stage != "" && job.Profile.Inbox {
		return hint.With(errors.New("--stage and --inbox do not go together"), "choose one; --stage=false and --inbox=false overrule a profile")
	}
	word := config.Staging(job.Command[0])
	if (word == config.StageCopy || word == config.StageOverlay) && c.String("stage") == "true" {
		return hint.With(fmt.Errorf("%q would be the command", word), fmt.Sprintf("write --stage=%s; to run a program of that name, write --stage=copy", word))
	}
	return nil
}

// describeRun leaves the arguments out, since they may hold a secret.
func describeRun(job run.Job) string {
	if job.Profile.Name != "" {
		return job.Profile.Name
	}
	return "changes made by " + printable.Word(job.Command[0])
}

type inboxRun struct {
	c    *cli.Context
	desk *store.Desk
	*inbox.Inbox
}

func (r inboxRun) submit(id audit.RunID) error {
	results, err := r.Finish(r.desk, id)
	for _, result := range results {
		notice(r.c, "%s", result)
	}
	if len(results) == 0 && err == nil && id != "" {
		notice(r.c, "the command left no plan in $SBX_INBOX")
	}
	return err
}

// A stagedRun makes its stage only once the run is known to be sound.
type stagedRun struct {
	c           *cli.Context
	desk        *store.Desk
	kind        stage.Kind
	description string

	stage *stage.Stage // nil until Prepare
}

func (r *stagedRun) Prepare(ctx context.Context, p run.Project) (layout run.Layout, err error) {
	update, erase := planProgress(r.c, "copying")
	defer erase()
	err = interruptibly(ctx, func(ctx context.Context) (err error) {
		if r.stage, err = r.desk.NewStage(r.kind, update); err == nil {
			layout, err = r.stage.Prepare(ctx, p)
		}
		return err
	})
	return layout, err
}

func (r *stagedRun) submit(id audit.RunID) error {
	switch {
	case r.stage == nil:
		return nil
	case id == "": // the command never ran
		return r.stage.Remove()
	}
	record, leftOut, err := r.desk.SubmitStage(r.c.Context, r.stage, r.description, id)
	printLeftOut(r.c, leftOut, record.LeftOutDir)
	if err != nil {
		return err
	}
	announcePlan(r.c, record)
	return nil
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
	t := term.NewTable(c.App.ErrWriter)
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

// An interruption is a signal that came before the command started.
type interruption struct{ signal syscall.Signal }

func (interruption) Error() string { return "interrupted while staging; the command did not run" }

// interruptibly cancels work at a signal that would otherwise end sbx, and then
// returns an interruption. A signal that is ignored, as under nohup, stays so.
func interruptibly(ctx context.Context, work func(context.Context) error) error {
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	caught := make(chan os.Signal)
	go func() {
		sig := <-signals
		cancel()
		caught <- sig
	}()
	err := work(ctx)
	signal.Stop(signals)
	close(signals)
	if sig, ok := (<-caught).(syscall.Signal); ok {
		return interruption{sig}
	}
	return err
}
