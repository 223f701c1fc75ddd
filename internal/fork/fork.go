package fork

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/agent/worklog"
	"sbx/internal/audit"
	"sbx/internal/fork/box"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// A fork is one agent or command of a running batch.
type fork struct {
	batch   *running
	request headless.Request // empty for a command
	dir     string
	log     *worklog.Log
	answer  string

	row    *audit.Fork // guarded by batch.mu while the fork's sandbox runs
	saving sync.Mutex  // keeps the saves of row in order
}

var errOutOfTurns = errors.New("it used up its turns")

func (f *fork) skip(reason string) {
	defer f.log.Close()
	f.log.Note("skipped", reason)
	f.save(func(row *audit.Fork) { row.Status, row.Error = audit.ForkSkipped, reason })
}

func (f *fork) run(ctx context.Context, budget headless.USD) *headless.USD {
	defer f.log.Close()
	f.request.Budget = budget
	f.save(func(row *audit.Fork) { row.Status, row.Started = audit.ForkRunning, time.Now() })
	f.introduce()

	outcome, result, err := f.work(ctx)
	status, cause := judge(outcome, result, f.batch.order.Job.Profile.Timeout)
	f.save(func(row *audit.Fork) {
		row.Run, row.Exit, row.Kept = cmp.Or(outcome.Run, row.Run), outcome.Code, outcome.Kept
		row.Duration = time.Since(row.Started)
		if result != nil {
			count(row, result.Turns, result.Tokens)
			row.Cost = (*float64)(result.Cost)
		}
		for _, d := range outcome.Denied {
			addDenied(row, d.Target.String())
		}
	})
	if cause != "" && (err == nil || status != audit.ForkFailed) { // err says it better
		f.fail(errors.New(cause))
	}

	if err := errors.Join(err, f.receive(context.WithoutCancel(ctx), outcome)); err != nil {
		f.fail(err)
		if status == audit.ForkDone {
			status = audit.ForkFailed
		}
	}
	if f.batch.order.Check != "" && f.row.Tip != "" && ctx.Err() == nil {
		f.check(ctx)
	}
	f.log.Note("end", string(status))
	f.save(func(row *audit.Fork) { row.Status = status })

	if result == nil || f.row.Run == "" { // no agent began
		return new(headless.USD)
	}
	return result.Cost
}

// introduce writes the head of the log.
func (f *fork) introduce() {
	b := f.batch
	f.log.Note("start", fmt.Sprintf("fork %d of %d in batch %s, on %s from %s", f.row.Number, len(b.forks), b.record.ID, f.row.Branch, b.start.Commit))
	f.log.Note("command", printable.Command(b.command(f.request)))
	if f.request.Prompt != "" {
		f.log.Add("prompt", f.request.Prompt)
	}
}

// task returns what the fork's own sandbox and that of its check have in common.
func (f *fork) task() box.Task {
	b := f.batch
	return box.Task{
		Name: f.row.Branch, Repo: b.repo, Start: b.start, Branch: f.row.Branch, Dir: f.dir,
		Env:     map[string]string{"SBX_FORK": strconv.Itoa(f.row.Number)},
		Timeout: b.order.Job.Profile.Timeout,
		Denied:  func(hostPort, reason string) { f.log.Add("denied", hostPort+" ("+reason+")") },
		Notice:  func(text string) { f.log.Add("notice", text) },
	}
}

// work runs the agent or the command. The result is nil for a command.
func (f *fork) work(ctx context.Context) (box.Outcome, *headless.Result, error) {
	stdout, stderr := f.lines("output"), f.lines("stderr")
	defer stderr.Flush()
	defer stdout.Flush()

	t := f.task()
	t.Command, t.Stdin = f.batch.command(f.request), f.request.Prompt
	t.Stdout, t.Stderr = io.MultiWriter(f.log.Raw(), stdout), stderr
	t.Started = func(id audit.RunID) { f.save(func(row *audit.Fork) { row.Run = id }) }
	t.Denied = f.denied
	if f.request.Agent == "" {
		outcome, err := f.batch.backend.Run(ctx, t)
		return outcome, nil, err
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stream := headless.NewStream(f.request.Agent, func(e headless.Event) {
		f.event(e)
		if !f.request.Agent.LimitsTurns() && e.Turns > f.request.MaxTurns {
			stop(errOutOfTurns)
		}
	})
	t.Stdout = io.MultiWriter(f.log.Raw(), stream)
	outcome, err := f.batch.backend.Run(ctx, t)
	result := stream.Result(outcome.Code)
	switch {
	case result.End == headless.Finished:
		f.answer = result.Text
		f.log.Add("answer", result.Text)
	case errors.Is(context.Cause(ctx), errOutOfTurns):
		outcome.Stopped, result.End, result.Text = false, headless.OutOfTurns, ""
	case result.End == headless.NoResult && stderr.Last() != "":
		result.Text = strings.TrimPrefix(result.Text+": "+stderr.Last(), ": ")
	}
	return outcome, &result, err
}

// judge says how a fork ended and, unless it is done, why. An agent's exit code
// alone says little: it can be 0 after a failure.
func judge(o box.Outcome, result *headless.Result, timeout time.Duration) (_ audit.ForkStatus, cause string) {
	switch {
	case o.TimedOut:
		return audit.ForkTimedOut, "it ran for longer than " + units.Duration(timeout)
	case o.Stopped:
		return audit.ForkStopped, ""
	case result == nil || result.End == headless.Finished:
		if o.Code != 0 {
			return audit.ForkFailed, fmt.Sprintf("it exited with code %d", o.Code)
		}
		return audit.ForkDone, ""
	case result.End == headless.OutOfTurns:
		return audit.ForkOutOfTurns, cmp.Or(result.Text, errOutOfTurns.Error())
	case result.End == headless.OutOfBudget:
		return audit.ForkOutOfBudget, cmp.Or(result.Text, "it used up its budget")
	}
	return audit.ForkFailed, cmp.Or(result.Text, fmt.Sprintf("it exited with code %d and gave no result", o.Code))
}

// receive makes a branch of the outcome. The checkout goes only once all of
// its work is on that branch.
func (f *fork) receive(ctx context.Context, o box.Outcome) error {
	if o.Tip == "" {
		if o.Kept != "" {
			f.log.Note("kept", o.Kept)
		} else if o.Run == "" { // nothing ran in it
			f.batch.remove(f.dir)
		}
		return nil
	}
	got, err := f.batch.repo.Receive(ctx, f.batch.start, o.Pack, o.Tip, f.dir, f.row.Branch)
	if err != nil {
		f.save(func(row *audit.Fork) { row.Kept = cmp.Or(row.Kept, f.dir) })
		f.log.Note("kept", f.row.Kept)
		return fmt.Errorf("cannot bring its work back: %w", err)
	}
	f.save(func(row *audit.Fork) {
		row.Branch, row.Tip, row.Protected = got.Branch, string(got.Tip), got.Protected
		row.Commits, row.Files, row.Added, row.Removed = got.Commits, got.Files, got.Added, got.Removed
	})
	f.log.Note("branch", fmt.Sprintf("%s at %s: %s, %s, +%d -%d",
		got.Branch, got.Tip, units.Count(got.Commits, "commit"), units.Count(got.Files, "file"), got.Added, got.Removed))
	if o.Kept != "" { // only a part came back
		f.log.Note("kept", o.Kept)
		return nil
	}
	f.batch.remove(f.dir)
	return nil
}
