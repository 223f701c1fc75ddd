package flow

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"sbx/internal/flow/executor"
	"sbx/internal/flow/handoff"
	"sbx/internal/flow/spec"
	"sbx/internal/text/units"
)

// build carries out the plan, and saves its position after each step.
func (f *activeFlow) build(ctx context.Context) error {
	plan, err := f.plan()
	if err != nil {
		return err
	}
	for p := f.progress(); p.Revisions != nil || p.Step < len(plan.Steps); {
		if err := f.buildStep(ctx, plan); err != nil {
			return err
		}
		if err := f.checkpoint(); err != nil {
			return err
		}
	}
	return nil
}

// plan returns the nearest planner's plan, unless another builder has carried it
// out. Without one, the goal is a single edit.
func (s *state) plan() (handoff.Plan, error) {
	for i := s.Current - 1; i >= 0 && s.Stages[i].Role != spec.Builder; i-- {
		if s.Stages[i].Role == spec.Planner {
			return s.parsePlan(s.Progress[i].Output)
		}
	}
	return handoff.Plan{Steps: []handoff.Step{{
		ID: "goal", Sandbox: string(s.stage().Workspace), Action: handoff.Edit, Instructions: "Do what the goal asks.", OnFail: handoff.Stop,
	}}}, nil
}

// parsePlan reads a planner's hand-off, and checks it against the flow's rules.
func (s *state) parsePlan(output json.RawMessage) (plan handoff.Plan, err error) {
	if err := json.Unmarshal(output, &plan); err != nil {
		return plan, fmt.Errorf("the hand-off is not a plan: %w", err)
	}
	return plan, plan.Check(s.Spec.Rules, s.Spec.Sandboxes())
}

// buildStep does the next thing: revisions, a review gate, edits or a command.
func (f *activeFlow) buildStep(ctx context.Context, plan handoff.Plan) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p := f.progress()
	if p.Revisions != nil {
		err := f.edit(ctx, nil, filepath.Join(f.stageRecord().Dir, "revision"))
		if err == nil {
			p.Revisions = nil
		}
		return err
	}
	step := plan.Steps[p.Step]
	dir := filepath.Join(f.stageRecord().Dir, fmt.Sprintf("step-%d", p.Step+1)) // not its ID, which an agent chose
	switch {
	case step.Action == handoff.Edit && p.Revising:
		p.completeSteps(1)
	case slices.Contains(plan.ReviewGates, step.ID) && !p.StepApproved:
		err := f.passGate(describeStepGate(plan, p.Step, f.commandLog()), "")
		p.StepApproved = err == nil
		return err
	case step.Action == handoff.Edit:
		steps := consecutiveEdits(plan, p.Step)
		if err := f.edit(ctx, steps, dir); err != nil {
			return err
		}
		p.completeSteps(len(steps))
	default:
		return f.commandStep(ctx, step, dir)
	}
	return nil
}

func (p *progress) completeSteps(n int) {
	p.Step, p.StepApproved, p.Fixes, p.OutOfRevisions = p.Step+n, false, 0, false
}

// consecutiveEdits returns the edits from step first up to the next command or
// review gate. One run of the agent does them all.
func consecutiveEdits(plan handoff.Plan, first int) []handoff.Step {
	steps := plan.Steps[first:]
	for i, next := range steps[1:] {
		if next.Action != handoff.Edit || slices.Contains(plan.ReviewGates, next.ID) {
			return steps[:i+1]
		}
	}
	return steps
}

// edit has the builder's agent do steps, and the revisions that are due.
func (f *activeFlow) edit(ctx context.Context, steps []handoff.Step, dir string) error {
	prompt := f.prompt()
	prompt.Steps, prompt.Revisions = steps, f.progress().Revisions
	result, err := f.runAgent(ctx, executor.AgentRequest{Prompt: prompt, Dir: dir})
	if err == nil {
		f.stageRecord().Summary = result.Text
	}
	return err
}

// commandStep runs a step's command, and follows its OnFail.
func (f *activeFlow) commandStep(ctx context.Context, step handoff.Step, dir string) error {
	p := f.progress()
	entry, err := f.runCommand(ctx, step, dir)
	switch {
	case err != nil:
		return err
	case !failed(entry), step.OnFail == handoff.Continue:
		p.completeSteps(1)
	case step.OnFail != handoff.Revise:
		return fmt.Errorf("step %s: %s", step.ID, describeFailure(entry))
	case p.Fixes >= f.Spec.Revisions && !p.OutOfRevisions:
		p.OutOfRevisions = true
		return fmt.Errorf("step %s: %s, after %s", step.ID, describeFailure(entry), units.Count(p.Fixes, "revision"))
	default:
		p.Fixes, p.OutOfRevisions, p.Revisions = p.Fixes+1, false, []string{revisionFor(entry)}
		f.newTry()
	}
	return nil
}
