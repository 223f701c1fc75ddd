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

	"sbx/internal/flow/handoff"
	"sbx/internal/flow/site"
	"sbx/internal/flow/spec"
	"sbx/internal/flow/turn"
)

// work does what the current stage is for.
func (d *driver) work(ctx context.Context) error {
	switch stage := d.stage(); stage.Role {
	case spec.Scout:
		return d.finish(d.consult(ctx, "", nil))
	case spec.Planner:
		return d.finish(d.consult(ctx, "", func(output json.RawMessage) error {
			_, err := d.checkedPlan(output)
			return err
		}))
	case spec.Builder:
		return d.finish(d.build(ctx))
	case spec.Validator:
		return d.validate(ctx)
	case spec.Command:
		entry, err := d.execute(ctx, handoff.Step{ID: stage.Name, Sandbox: string(stage.Workspace), Command: stage.Command}, d.row().Dir)
		if err == nil && failed(entry) {
			err = errors.New(outcome(entry))
		}
		return d.finish(err)
	default:
		return fmt.Errorf("there is no role %q", stage.Role)
	}
}

// finish records that the stage's work is done, unless err says otherwise.
func (d *driver) finish(err error) error {
	if err != nil {
		return err
	}
	d.progress().Finished = true
	return d.commit()
}

// consult gets a stage's hand-off from its agent, which may read the folder inputs.
func (d *driver) consult(ctx context.Context, inputs string, check func(json.RawMessage) error) error {
	result, err := d.employ(ctx, d.brief(inputs != ""), turn.Request{Stage: d.stage(), Dir: d.row().Dir, Inputs: inputs, Check: check})
	if err != nil {
		return err
	}
	var about struct{ Summary, Objective string }
	_ = json.Unmarshal(result.Output, &about) // a schema of the user's may have neither
	d.row().Summary = cmp.Or(about.Summary, about.Objective)
	d.progress().Output = result.Output
	return nil
}

// employ gives an agent one turn, and books its cost even if it fails.
func (d *driver) employ(ctx context.Context, brief handoff.Prompt, r turn.Request) (turn.Result, error) {
	row, began := d.row(), time.Now()
	r.Prompt, r.Rules, r.Retries, r.Doing = brief.String(), d.Recipe.Rules, d.Recipe.Retries, d.say
	result, err := d.crew.agent(ctx, r)
	row.Try += max(result.Tries-1, 0)
	row.Runs = append(row.Runs, result.Runs...)
	row.Duration += time.Since(began)
	if result.Cost != nil {
		sum := *result.Cost
		if row.Cost != nil {
			sum += *row.Cost
		}
		row.Cost = &sum
	}
	return result, err
}

// execute runs a command and logs how it ended. An error means that nobody knows.
func (d *driver) execute(ctx context.Context, step handoff.Step, dir string) (handoff.Entry, error) {
	d.say("$ " + step.Command)
	row, p, began := d.row(), d.progress(), time.Now()
	entry, id, err := d.crew.command(ctx, d.stage(), step, dir)
	row.Duration += time.Since(began)
	if id != "" {
		row.Runs = append(row.Runs, id)
	}
	if err == nil && failed(entry) {
		err = ctx.Err() // a command that we stopped has not failed
	}
	if err != nil {
		return entry, err
	}
	entry.Sandbox = step.Sandbox
	p.Log = append(p.Log, entry)
	return entry, writeJSON(filepath.Join(row.Dir, logFile), p.Log)
}

func (s *state) brief(withFiles bool) handoff.Prompt {
	stage := s.stage()
	b := handoff.Prompt{
		Stage: stage.Name, Try: s.row().Try, Role: string(stage.Role), Goal: s.Goal, Extra: stage.Prompt,
		Rules: s.Recipe.Rules, Sandboxes: s.Recipe.Sandboxes(),
	}
	if withFiles {
		b.InputsAt = site.InputsPath
	}
	for i, earlier := range s.Recipe.Stages[:s.At] {
		if !slices.Contains(stage.Inputs, earlier.Name) {
			continue
		}
		output := s.Progress[i].Output
		if output == nil { // builders and commands hand on their log
			output, _ = json.Marshal(append(handoff.Log{}, s.Progress[i].Log...))
		}
		b.Inputs = append(b.Inputs, handoff.Input{Name: earlier.Name, JSON: output})
	}
	return b
}

// log is every command that has run on the work since its last revision.
func (s *state) log() handoff.Log {
	log := handoff.Log{}
	for _, p := range s.Progress {
		log = append(log, p.Log...)
	}
	return log
}

func failed(e handoff.Entry) bool { return e.Exit != 0 || e.TimedOut }

func outcome(e handoff.Entry) string {
	if e.TimedOut {
		return fmt.Sprintf("%#q ran out of time", e.Command)
	}
	return fmt.Sprintf("%#q exited with code %d", e.Command, e.Exit)
}

// complaint words a failed command for the builder.
func complaint(e handoff.Entry) string {
	return outcome(e) + ". Mend the cause. Its output ended with:\n" + e.Output
}
