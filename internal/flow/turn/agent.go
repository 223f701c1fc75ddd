// Package turn does one stage's work in a flow's site: an agent's, which is tried
// again while its hand-off is wrong, or a command's. What happened stays in a folder.
package turn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/agent/worklog"
	"sbx/internal/audit"
	"sbx/internal/flow/policy"
	"sbx/internal/flow/site"
	"sbx/internal/flow/spec"
	"sbx/internal/hint"
	"sbx/internal/job"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// ErrUsageLimit means that the model's provider wants a pause: the same turn may work later.
var ErrUsageLimit = errors.New("the agent has reached a usage or rate limit")

// ErrUnavailable means that the model's API is down, or wants a new token: that too may pass.
var ErrUnavailable = errors.New("the agent cannot use its model for now")

// A Site is where the work runs, as a [site.Site] does it.
type Site interface {
	Check(ctx context.Context, t site.Task) error
	Run(ctx context.Context, t site.Task, o job.AgentOptions) (job.AgentResult, error)
}

// A Request is an agent's work in one stage.
type Request struct {
	Stage   spec.Stage
	Rules   policy.Rules
	Prompt  string // "Try: N" as its second or last line numbers the first try
	Inputs  string // optional: a folder for the agent to read
	Dir     string // gets the records
	Retries int    // of a hand-off that is missing or wrong

	Check func(json.RawMessage) error // optional: judges a hand-off that fits the schema
	Doing func(string)                // optional: gets printable lines, one at a time
}

// A Result sums up all tries. It holds even with an error.
type Result struct {
	Output json.RawMessage // the accepted hand-off; nil if the stage has no schema
	Text   string          // the agent's answer
	Runs   []audit.RunID
	Cost   *headless.USD // of the tries that reported one; nil if none did
	Turns  int
	Tries  int
}

// Check finds what would keep the stage from starting. It runs nothing.
func Check(ctx context.Context, s Site, stage spec.Stage, rules policy.Rules) error {
	if stage.Role == spec.Command {
		return s.Check(ctx, commandTask(stage, stage.Workspace, stage.Command))
	}
	request := agentRequest(stage, rules, "check")
	if err := request.Check(); err != nil {
		return err
	}
	return s.Check(ctx, task(stage, request.Command()))
}

// Agent runs the stage's agent until it has handed off something acceptable.
// The stage's limits are for all tries together.
func Agent(ctx context.Context, s Site, db *audit.DB, r Request) (_ Result, err error) {
	records, err := openRecords(db, r.Dir, r.Doing)
	if err != nil {
		return Result{}, err
	}
	defer func() { err = records.close(err) }()

	a := &agent{Request: r, site: s, records: records, began: time.Now()}
	err = a.work(ctx)
	return a.sum, err
}

// An agent is a Request under way.
type agent struct {
	Request
	site    Site
	records *records
	began   time.Time
	sum     Result
}

func (a *agent) work(ctx context.Context) error {
	prompt := a.Prompt
	for {
		got, err := a.try(ctx, prompt)
		if err != nil {
			return err
		}
		fault := a.fault(got)
		if fault == nil {
			return a.accept(got)
		}
		a.records.log.Note("refused", worklog.Clip(fault.Error(), maxFault))
		if a.sum.Tries > a.Retries {
			return hint.With(fmt.Errorf("no valid hand-off in %s: %w", units.Count(a.sum.Tries, "attempt"), fault),
				"read the stage's log; a clearer goal, a stronger model or more `retries` may help")
		}
		if err := a.exhausted(); err != nil {
			return fmt.Errorf("%w, and its hand-off was refused: %w", err, fault)
		}
		prompt = retryPrompt(a.Prompt, a.sum.Tries, got.Output, fault)
	}
}

func (a *agent) accept(got headless.Result) error {
	a.sum.Text = got.Text
	if a.Stage.Schema == nil {
		return nil
	}
	a.sum.Output = json.RawMessage(got.Output)
	return a.records.saveOutput(a.sum.Output)
}

// try runs the agent once. Without an error, there is a hand-off to judge.
func (a *agent) try(ctx context.Context, prompt string) (headless.Result, error) {
	request := agentRequest(a.Stage, a.Rules, prompt)
	left := a.left()
	request.MaxTurns, request.Budget = left.turns, left.budget
	if err := request.Check(); err != nil {
		return headless.Result{}, err
	}
	if err := a.records.savePrompt(request.Stdin()); err != nil {
		return headless.Result{}, err
	}
	a.sum.Tries++

	t := task(a.Stage, request.Command())
	t.Inputs, t.Timeout = a.Inputs, left.time
	t.Started = func(id audit.RunID) { a.records.spend(id, nil) }

	outcome, err := a.records.run(ctx, a.site, t, job.AgentOptions{Request: request})
	got, complaint := *cmp.Or(outcome.Agent, &headless.Result{}), outcome.LastStderr
	a.count(outcome.ID, got)
	switch {
	case ctx.Err() != nil:
		return got, stopped(ctx)
	case got.End == headless.OutOfTurns:
		return got, outOfTurns(a.Stage)
	case got.Limited:
		return got, hint.With(fmt.Errorf("%w: %s", ErrUsageLimit, quoted(got.Text)), "resume the flow once the limit has been reset")
	case got.Unavailable:
		return got, hint.With(fmt.Errorf("%w: %s", ErrUnavailable, quoted(got.Text)), "wait until the API is back, or renew the login or key if it was refused")
	case outcome.Status == job.TimedOut:
		return got, outOfTime(a.Stage)
	case err != nil:
		return got, err
	case outcome.Status == job.Stopped:
		return got, stopped(ctx)
	case got.End == headless.OutOfBudget:
		return got, outOfBudget(a.Stage)
	case got.End == headless.NoResult && complaint != "":
		return got, fmt.Errorf("%s: %s", quoted(got.Text), quoted(complaint))
	case got.End != headless.Finished && got.End != headless.OffSchema:
		return got, fmt.Errorf("%s failed: %s", request.Agent, quoted(got.Text))
	}
	return got, nil
}

func (a *agent) count(run audit.RunID, got headless.Result) {
	if run == "" {
		return
	}
	a.sum.Runs = append(a.sum.Runs, run)
	a.sum.Turns += got.Turns
	a.records.spend(run, got.Cost)
	if got.Cost != nil {
		a.sum.Cost = cmp.Or(a.sum.Cost, new(headless.USD))
		*a.sum.Cost += *got.Cost
	}
}

func agentRequest(stage spec.Stage, rules policy.Rules, prompt string) headless.Request {
	allowed, denied := rules.ToolRules()
	return headless.Request{
		Agent: stage.Agent, Prompt: prompt, Model: stage.Model, MaxTurns: stage.MaxTurns, Budget: stage.Budget,
		Schema: stage.Schema, Tools: stage.Tools, Allowed: allowed, Denied: denied, Isolated: true,
	}
}

func task(stage spec.Stage, command []string) site.Task {
	return site.Task{
		Name: stage.Name, Workspace: stage.Workspace, Writes: stage.Writes, Command: command,
		Allow: stage.Allow, Lists: stage.Lists, Timeout: stage.Timeout,
	}
}

func stopped(ctx context.Context) error {
	return fmt.Errorf("it was stopped: %w", cmp.Or(ctx.Err(), context.Canceled))
}

// quoted makes an agent's words fit for an error.
func quoted(text string) string { return printable.Line(worklog.Clip(text, 500)) }
