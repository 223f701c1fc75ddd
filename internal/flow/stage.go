package flow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/flow/executor"
	"sbx/internal/flow/handoff"
	"sbx/internal/flow/spec"
)

const commandLogFile = "log.json"

// runStage does the work of the current stage's role.
func (f *activeFlow) runStage(ctx context.Context) error {
	switch stage := f.stage(); stage.Role {
	case spec.Scout:
		return f.finish(f.getHandoff(ctx, "", nil))
	case spec.Planner:
		return f.finish(f.getHandoff(ctx, "", func(output json.RawMessage) error {
			_, err := f.parsePlan(output)
			return err
		}))
	case spec.Builder:
		return f.finish(f.build(ctx))
	case spec.Validator:
		return f.validate(ctx)
	case spec.Command:
		step := handoff.Step{ID: stage.Name, Sandbox: string(stage.Workspace), Command: stage.Command}
		entry, err := f.runCommand(ctx, step, f.stageRecord().Dir)
		if err == nil && failed(entry) {
			err = errors.New(describeFailure(entry))
		}
		return f.finish(err)
	default:
		return fmt.Errorf("there is no role %q", stage.Role)
	}
}

// finish marks the stage's work as finished, unless there is an error.
func (f *activeFlow) finish(err error) error {
	if err != nil {
		return err
	}
	f.progress().Finished = true
	return f.checkpoint()
}

// getHandoff runs the stage's agent, and keeps its hand-off. Both inputsDir and
// check are optional, as in [executor.AgentRequest].
func (f *activeFlow) getHandoff(ctx context.Context, inputsDir string, check func(json.RawMessage) error) error {
	prompt := f.prompt()
	if inputsDir != "" {
		prompt.InputsAt = executor.InputsPath
	}
	result, err := f.runAgent(ctx, executor.AgentRequest{Prompt: prompt, Dir: f.stageRecord().Dir, InputsDir: inputsDir, Check: check})
	if err != nil {
		return err
	}
	var about struct{ Summary, Objective string }
	_ = json.Unmarshal(result.Output, &about) // a schema of the user's may have neither
	f.stageRecord().Summary = cmp.Or(about.Summary, about.Objective)
	f.progress().Output = result.Output
	return nil
}

// runAgent runs the current stage's agent, and records its cost even if it fails.
// All runs of a stage share its budget.
func (f *activeFlow) runAgent(ctx context.Context, request executor.AgentRequest) (executor.AgentResult, error) {
	r := f.stageRecord()
	request.Stage, request.Activity = f.stage(), f.report
	if r.Cost != nil {
		request.Spent = *r.Cost - r.BudgetFrom
	}
	began := time.Now()
	result, err := f.executor.RunAgent(ctx, request)
	r.Try += max(result.Tries-1, 0)
	r.Runs = append(r.Runs, result.Runs...)
	r.Duration += time.Since(began)
	r.Cost = headless.AddCost(r.Cost, result.Cost)
	if errors.Is(err, executor.ErrOutOfBudget) && r.Cost != nil {
		r.BudgetFrom = *r.Cost // the flow fails, so it takes a person's resume to spend more
	}
	return result, err
}

// runCommand runs a step's command, and logs how it ended. A command that fails
// is no error: an error means that its result is unknown.
func (f *activeFlow) runCommand(ctx context.Context, step handoff.Step, dir string) (handoff.Entry, error) {
	began := time.Now()
	entry, id, err := f.executor.RunCommand(ctx, f.stage(), step, dir, f.report)
	r, p := f.stageRecord(), f.progress()
	r.Duration += time.Since(began)
	if id != "" {
		r.Runs = append(r.Runs, id)
	}
	if err == nil && failed(entry) {
		err = ctx.Err() // a command that sbx stopped has not failed
	}
	if err != nil {
		return entry, err
	}
	entry.Sandbox = step.Sandbox
	p.Log = append(p.Log, entry)
	return entry, writeIndented(filepath.Join(r.Dir, commandLogFile), p.Log)
}

// prompt returns the current stage's prompt, with the hand-offs that it takes as inputs.
func (s *state) prompt() handoff.Prompt {
	stage := s.stage()
	prompt := handoff.Prompt{
		Stage: stage.Name, Try: s.stageRecord().Try, Role: string(stage.Role), Goal: s.Goal, Extra: stage.Prompt,
		Rules: s.Spec.Rules, Sandboxes: s.Spec.Sandboxes(),
	}
	for i, earlier := range s.Spec.Stages[:s.Current] {
		if !slices.Contains(stage.Inputs, earlier.Name) {
			continue
		}
		output := s.Progress[i].Output
		if output == nil { // builders and commands hand on their log
			output, _ = json.Marshal(append(handoff.Log{}, s.Progress[i].Log...))
		}
		prompt.Inputs = append(prompt.Inputs, handoff.Input{Name: earlier.Name, JSON: output})
	}
	return prompt
}

// commandLog is every command that has run on the work since its last revision.
func (s *state) commandLog() handoff.Log {
	log := handoff.Log{}
	for _, p := range s.Progress {
		log = append(log, p.Log...)
	}
	return log
}

func changesWork(stage spec.Stage) bool { return stage.Writes || stage.Role == spec.Builder }

func failed(e handoff.Entry) bool { return e.Exit != 0 || e.TimedOut }

func describeFailure(e handoff.Entry) string {
	if e.TimedOut {
		return fmt.Sprintf("%#q ran out of time", e.Command)
	}
	return fmt.Sprintf("%#q exited with code %d", e.Command, e.Exit)
}

// revisionFor asks the builder to fix a failed command.
func revisionFor(e handoff.Entry) string {
	return describeFailure(e) + ". Mend the cause. Its output ended with:\n" + e.Output
}
