package flow

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"sbx/internal/flow/handoff"
	"sbx/internal/flow/spec"
	"sbx/internal/flow/turn"
	"sbx/internal/text/units"
)

// build walks the plan, and saves its place after each step.
func (d *driver) build(ctx context.Context) error {
	plan, err := d.plan()
	if err != nil {
		return err
	}
	for p := d.progress(); p.Revisions != nil || p.Step < len(plan.Steps); {
		if err := d.step(ctx, plan); err != nil {
			return err
		}
		if err := d.commit(); err != nil {
			return err
		}
	}
	return nil
}

// plan is that of the nearest planner, unless another builder has carried it
// out. Without one, the goal is a single edit.
func (s *state) plan() (handoff.Plan, error) {
	for i := s.At - 1; i >= 0 && s.Stages[i].Role != spec.Builder; i-- {
		if s.Stages[i].Role == spec.Planner {
			return s.checkedPlan(s.Progress[i].Output)
		}
	}
	return handoff.Plan{Steps: []handoff.Step{{
		ID: "goal", Sandbox: string(s.stage().Workspace), Action: handoff.Edit, Instructions: "Do what the goal asks.", OnFail: handoff.Stop,
	}}}, nil
}

func (s *state) checkedPlan(output json.RawMessage) (plan handoff.Plan, err error) {
	if err := json.Unmarshal(output, &plan); err != nil {
		return plan, fmt.Errorf("the hand-off is not a plan: %w", err)
	}
	return plan, plan.Check(s.Recipe.Rules, s.Recipe.Sandboxes())
}

// step does the next thing that the builder has to do.
func (d *driver) step(ctx context.Context, plan handoff.Plan) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p := d.progress()
	if p.Revisions != nil {
		err := d.edit(ctx, nil, "revision")
		if err == nil {
			p.Revisions = nil
		}
		return err
	}
	step, folder := plan.Steps[p.Step], fmt.Sprintf("step-%d", p.Step+1) // its ID is an agent's text
	switch {
	case step.Action == handoff.Edit && p.Revising:
		p.pass(1)
	case slices.Contains(plan.ReviewGates, step.ID) && !p.Cleared:
		err := d.gate(describeStepGate(plan, p.Step, d.log()), "")
		p.Cleared = err == nil
		return err
	case step.Action == handoff.Edit:
		steps := neighbours(plan, p.Step)
		if err := d.edit(ctx, steps, folder); err != nil {
			return err
		}
		p.pass(len(steps))
	default:
		return d.commandStep(ctx, step, folder)
	}
	return nil
}

func (p *progress) pass(steps int) {
	p.Step, p.Cleared, p.Mends, p.Spent = p.Step+steps, false, 0, false
}

// neighbours returns the edits, starting with step first, that fit in one turn.
func neighbours(plan handoff.Plan, first int) []handoff.Step {
	steps := plan.Steps[first:]
	for i, next := range steps[1:] {
		if next.Action != handoff.Edit || slices.Contains(plan.ReviewGates, next.ID) {
			return steps[:i+1]
		}
	}
	return steps
}

func (d *driver) edit(ctx context.Context, steps []handoff.Step, folder string) error {
	brief := d.brief(false)
	brief.Steps, brief.Revisions = steps, d.progress().Revisions
	result, err := d.employ(ctx, brief, turn.Request{Stage: d.stage(), Dir: filepath.Join(d.row().Dir, folder)})
	if err == nil {
		d.row().Summary = result.Text
	}
	return err
}

func (d *driver) commandStep(ctx context.Context, step handoff.Step, folder string) error {
	p := d.progress()
	entry, err := d.execute(ctx, step, filepath.Join(d.row().Dir, folder))
	switch {
	case err != nil:
		return err
	case !failed(entry), step.OnFail == handoff.Continue:
		p.pass(1)
	case step.OnFail != handoff.Revise:
		return fmt.Errorf("step %s: %s", step.ID, outcome(entry))
	case p.Mends >= d.Recipe.Revisions && !p.Spent:
		p.Spent = true
		return fmt.Errorf("step %s: %s, after %s", step.ID, outcome(entry), units.Count(p.Mends, "revision"))
	default:
		p.Mends, p.Spent, p.Revisions = p.Mends+1, false, []string{complaint(entry)}
		d.newTry()
	}
	return nil
}
