package fork

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/agent/worklog"
	"sbx/internal/audit"
	"sbx/internal/job"
	"sbx/internal/repo"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
	"sbx/internal/workspace/checkout"
)

// A fork is one agent or command of a running batch.
type fork struct {
	batch   *batchRun
	request headless.Request // empty for a command
	dir     string
	log     *worklog.Log
	answer  string

	row    *audit.Fork // guarded by batch.mu while the fork's sandbox runs
	saveMu sync.Mutex  // keeps the saves of row in order
}

func (f *fork) skip(reason string) {
	defer f.log.Close()
	f.log.Note("skipped", reason)
	f.save(func(row *audit.Fork) { row.Status, row.Error = audit.ForkSkipped, reason })
}

// run runs the fork's job, makes a branch of its work, and checks that. It returns
// the cost, or nil if that is unknown.
func (f *fork) run(ctx context.Context, allowance headless.USD) *headless.USD {
	defer f.log.Close()
	f.request.Budget = allowance
	f.save(func(row *audit.Fork) { row.Status, row.Started = audit.ForkRunning, time.Now() })
	f.logStart()

	j, c := f.newJob(f.dir, f.batch.start)
	if result, err := f.setUp(ctx, j, c); result.Status != job.Done {
		f.endAfterSetup(result, err)
		return new(headless.USD)
	}
	j.Command = f.batch.options.Command
	j.Logged = func(id audit.RunID) { f.save(func(row *audit.Fork) { row.Run = id }) }
	result, err := job.RunAgent(ctx, j, job.AgentOptions{
		Request: f.request, Log: f.log, Stdout: f.log.Raw(),
		OnEvent: f.onEvent, OnOutput: f.showActivity, OnDenied: f.onDenied,
	})
	f.saveResult(result, c.Work)

	status := audit.ForkStatus(result.Status)
	if cause := failureCause(result, j.Profile.Timeout); cause != "" && (err == nil || result.Status != job.Failed) { // err says it better
		f.fail(errors.New(cause))
	}
	if err := errors.Join(err, f.receive(context.WithoutCancel(ctx), c.Work)); err != nil {
		f.fail(err)
		if status == audit.ForkDone {
			status = audit.ForkFailed
		}
	}
	if f.batch.options.Check != "" && f.row.Tip != "" && ctx.Err() == nil {
		f.check(ctx)
	}
	f.end(status)

	if result.Agent == nil || result.ID == "" { // no agent began
		return new(headless.USD)
	}
	return result.Agent.Cost
}

func (f *fork) end(status audit.ForkStatus) {
	f.log.Note("end", string(status))
	f.save(func(row *audit.Fork) { row.Status = status })
}

// logStart writes the head of the log.
func (f *fork) logStart() {
	b := f.batch
	f.log.Note("start", fmt.Sprintf("fork %d of %d in batch %s, on %s from %s", f.row.Number, len(b.forks), b.record.ID, f.row.Branch, b.start.Commit))
	f.log.Note("command", printable.Command(b.command(f.request)))
	if f.request.Prompt != "" {
		f.log.Add("prompt", f.request.Prompt)
	}
}

// newJob returns a job without a command, and its workspace: a checkout of start in dir.
func (f *fork) newJob(dir string, start repo.Start) (job.Job, *checkout.Checkout) {
	j := f.batch.options.Job
	j.Profile.Name, j.Role, j.Parent = f.row.Branch, audit.RoleFork, string(f.batch.record.ID)
	j.Notice = func(text string) { f.log.Add("notice", text) }
	c := &checkout.Checkout{
		Repo: f.batch.repo, Start: start, Branch: f.row.Branch, Dir: dir, RunScript: j.RunScript,
		Env: map[string]string{"SBX_FORK": strconv.Itoa(f.row.Number)}, Notice: j.Notice, Warm: j.Profile.Setup != "",
	}
	j.Workspace, j.Origin = c, c.Origin()
	return j, c
}

func (f *fork) saveResult(result job.AgentResult, work checkout.Work) {
	agent := result.Agent
	if agent != nil && agent.End == headless.Finished {
		f.answer = agent.Text
		f.log.Add("answer", agent.Text)
	}
	f.save(func(row *audit.Fork) {
		row.Exit, row.Kept, row.Duration = result.Code, work.Kept, time.Since(row.Started)
		if agent != nil {
			setUsage(row, agent.Turns, agent.Tokens)
			row.Cost = (*float64)(agent.Cost)
		}
		for _, d := range result.Denied {
			addDenied(row, d.Target.String())
		}
	})
}

// failureCause says why a job is not done. It is "" for one that the user stopped.
func failureCause(r job.AgentResult, timeout time.Duration) string {
	switch {
	case r.Status == job.Done, r.Status == job.Stopped:
		return ""
	case r.Status == job.TimedOut:
		return "it ran for longer than " + units.Duration(timeout)
	case r.Status == job.OutOfTurns:
		return cmp.Or(r.Agent.Text, "it used up its turns")
	case r.Status == job.OutOfBudget:
		return cmp.Or(r.Agent.Text, "it used up its budget")
	case r.Agent == nil:
		return fmt.Sprintf("it exited with code %d", r.Code)
	case r.Agent.End == headless.NoResult && r.LastStderr != "":
		return r.Agent.Text + ": " + r.LastStderr
	}
	return r.Agent.Text
}

// receive makes a branch of the work. It removes the checkout only once all of
// the work is on that branch.
func (f *fork) receive(ctx context.Context, work checkout.Work) error {
	if work.Tip == "" {
		if work.Kept == "" {
			f.recordChanges(audit.Changes{})
		}
		if work.Kept != "" {
			f.log.Note("kept", work.Kept)
		} else if f.row.Run == "" { // nothing ran in it
			f.batch.remove(f.dir)
		}
		return nil
	}
	got, err := f.batch.repo.Receive(ctx, f.batch.start, work.Pack, work.Tip, f.dir, f.row.Branch)
	if err != nil {
		f.save(func(row *audit.Fork) { row.Kept = cmp.Or(row.Kept, f.dir) })
		f.log.Note("kept", f.row.Kept)
		return fmt.Errorf("cannot bring its work back: %w", err)
	}
	f.save(func(row *audit.Fork) { setBranch(row, got) })
	counts := fmt.Sprintf("%s, %s, +%d -%d", units.Count(got.Commits, "commit"), units.Count(got.Files, "file"), got.Added, got.Removed)
	f.log.Note("branch", fmt.Sprintf("%s at %s: %s", got.Branch, got.Tip, counts))
	f.recordChanges(audit.Changes{Summary: counts, Changed: got.Files, Commits: got.Commits, Branch: got.Branch})
	if work.Kept != "" { // only a part came back
		f.log.Note("kept", work.Kept)
		return nil
	}
	f.batch.remove(f.dir)
	return nil
}

// recordChanges adds them to the record of the fork's run.
func (f *fork) recordChanges(changes audit.Changes) {
	if f.row.Run != "" {
		_ = f.batch.db.RecordChanges(f.row.Run, changes) // saving the fork warns of a log that fails
	}
}

func setBranch(row *audit.Fork, got repo.Received) {
	row.Branch, row.Tip, row.Protected = got.Branch, string(got.Tip), got.Protected
	row.Commits, row.Files, row.Added, row.Removed = got.Commits, got.Files, got.Added, got.Removed
}
