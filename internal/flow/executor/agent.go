package executor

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
	"sbx/internal/flow/handoff"
	"sbx/internal/flow/policy"
	"sbx/internal/flow/spec"
	"sbx/internal/hint"
	"sbx/internal/job"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

// After these errors, the same request may work later.
var (
	ErrUsageLimit  = errors.New("the agent has reached a usage or rate limit")
	ErrUnavailable = errors.New("the agent cannot use its model for now") // the API is down, or refuses the token
)

// An AgentRequest is an agent's work in one stage.
type AgentRequest struct {
	Stage  spec.Stage
	Prompt handoff.Prompt
	Dir    string // gets the records

	// The rest is optional.
	Spent     headless.USD                // of the stage's budget, by earlier requests
	InputsDir string                      // for the agent to read, at InputsPath
	Check     func(json.RawMessage) error // judges a hand-off that fits the schema
	Activity  func(string)                // gets printable lines, from several goroutines
}

// An AgentResult sums up all tries. It holds even with an error.
type AgentResult struct {
	Output json.RawMessage // the accepted hand-off; nil if the stage has no schema
	Text   string          // the agent's answer
	Runs   []audit.RunID
	Cost   *headless.USD // of the tries that reported one; nil if none did
	Turns  int
	Tries  int
}

// RunAgent runs a stage's agent, and again while its hand-off is missing or wrong.
// The stage's limits are for all tries together.
func (e *Executor) RunAgent(ctx context.Context, r AgentRequest) (AgentResult, error) {
	records, err := openRecords(e.db, r.Dir)
	if err != nil {
		return AgentResult{}, err
	}
	if r.Activity == nil {
		r.Activity = func(string) {}
	}
	if err := e.setUp(ctx, r.Stage, records, r.Activity); err != nil {
		return AgentResult{}, records.close(err)
	}
	a := &agentRun{AgentRequest: r, executor: e, records: records, began: time.Now()}
	err = records.close(a.tryUntilValid(ctx))
	return a.total, err
}

// An agentRun is an AgentRequest under way.
type agentRun struct {
	AgentRequest
	executor *Executor
	records  *records
	began    time.Time
	total    AgentResult
}

func (a *agentRun) tryUntilValid(ctx context.Context) error {
	if err := a.checkLimits(); err != nil {
		return err
	}
	prompt := a.Prompt.String()
	for {
		answer, err := a.try(ctx, prompt)
		if err != nil {
			return err
		}
		refusal := a.checkHandoff(answer)
		if refusal == nil {
			return a.accept(answer)
		}
		a.records.log.Note("refused", worklog.Clip(refusal.Error(), maxErrorText))
		if a.total.Tries > a.executor.options.Spec.Retries {
			return hint.With(fmt.Errorf("no valid hand-off in %s: %w", units.Count(a.total.Tries, "attempt"), refusal),
				"read the stage's log; a clearer goal, a stronger model or more `retries` may help")
		}
		if err := a.checkLimits(); err != nil {
			return fmt.Errorf("%w, and its hand-off was refused: %w", err, refusal)
		}
		prompt = retryPrompt(a.Prompt, a.total.Tries, answer.Output, refusal)
	}
}

// try runs the agent once. Without an error, there is a hand-off to check.
func (a *agentRun) try(ctx context.Context, prompt string) (headless.Result, error) {
	stage := a.remainingLimits()
	request := headlessRequest(stage, a.executor.options.Spec.Rules, prompt)
	if err := request.Check(); err != nil {
		return headless.Result{}, err
	}
	if err := a.records.savePrompt(request.Stdin()); err != nil {
		return headless.Result{}, err
	}
	a.total.Tries++

	a.records.noteCommand(request.Command())
	j, err := a.executor.job(ctx, stage, request.Command(), a.InputsDir)
	if err != nil {
		return headless.Result{}, err
	}
	j.Logged = func(id audit.RunID) { a.records.saveCost(id, nil) } // unknown, should sbx be killed
	result, err := a.executor.runJob(ctx, j, job.AgentOptions{
		Request: request,
		Log:     a.records.log,
		OnEvent: func(_ headless.Event, headline string) {
			if headline != "" {
				a.Activity(headline)
			}
		},
		OnDenied: func(hostPort string) { a.Activity(worklog.Headline("denied " + hostPort)) },
	})
	answer := *result.Agent
	a.began = a.began.Add(result.Waited) // which is not the stage's time
	if result.ID != "" {
		a.records.saveRequests(result.ID)
		a.records.saveCost(result.ID, answer.Cost)
		a.total.Runs = append(a.total.Runs, result.ID)
		a.total.Turns += answer.Turns
		a.total.Cost = headless.AddCost(a.total.Cost, answer.Cost)
	}
	return answer, a.failure(ctx, result, err)
}

// failure says why a try gave no hand-off to check, if so. err is the job's.
func (a *agentRun) failure(ctx context.Context, result job.AgentResult, err error) error {
	switch answer := result.Agent; {
	case ctx.Err() != nil:
		return stopped(ctx)
	case answer.End == headless.OutOfTurns, result.OverTurns:
		return outOfTurns(a.Stage)
	case answer.Limited:
		return hint.With(fmt.Errorf("%w: %s", ErrUsageLimit, excerpt(answer.Text)), "resume the flow once the limit has been reset")
	case answer.Unavailable:
		return hint.With(fmt.Errorf("%w: %s", ErrUnavailable, excerpt(answer.Text)), "wait until the API is back, or renew the login or key if it was refused")
	case result.Status == job.TimedOut:
		return outOfTime(a.Stage)
	case err != nil:
		return err
	case result.Status == job.Stopped:
		return stopped(ctx)
	case result.Status == job.OutOfBudget:
		return outOfBudget(a.Stage)
	case answer.End == headless.NoResult && result.LastStderr != "":
		return fmt.Errorf("%s: %s", excerpt(answer.Text), excerpt(result.LastStderr))
	case answer.End != headless.Finished && answer.End != headless.OffSchema:
		return fmt.Errorf("%s failed: %s", a.Stage.Agent, excerpt(answer.Text))
	}
	return nil
}

func (a *agentRun) accept(answer headless.Result) error {
	a.total.Text = answer.Text
	if a.Stage.Schema == nil {
		return nil
	}
	a.total.Output = json.RawMessage(answer.Output)
	return a.records.saveOutput(a.total.Output)
}

func headlessRequest(stage spec.Stage, rules policy.Rules, prompt string) headless.Request {
	allowed, denied := rules.ToolRules()
	return headless.Request{
		Agent: stage.Agent, Prompt: prompt, Model: stage.Model, MaxTurns: stage.MaxTurns, Budget: stage.Budget,
		Schema: stage.Schema, Tools: stage.Tools, Allowed: allowed, Denied: denied, Isolated: true,
	}
}

func stopped(ctx context.Context) error {
	return fmt.Errorf("it was stopped: %w", cmp.Or(ctx.Err(), context.Canceled))
}

// excerpt makes an agent's words short and safe enough for an error.
func excerpt(text string) string { return printable.Line(worklog.Clip(text, 500)) }
