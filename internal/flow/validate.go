package flow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/flow/executor"
	"sbx/internal/flow/handoff"
	"sbx/internal/flow/spec"
	"sbx/internal/text/units"
)

// validate gets a verdict on the work, and returns the work to the builder if it
// fails. A verdict is final for the work that it is about: a resume does not ask again.
func (f *activeFlow) validate(ctx context.Context) error {
	p := f.progress()
	if p.Output == nil {
		inputsDir := filepath.Join(f.stageRecord().Dir, "inputs")
		if err := f.writeValidatorInputs(ctx, inputsDir); err != nil {
			return err
		}
		isVerdict := func(output json.RawMessage) error { return json.Unmarshal(output, new(handoff.Verdict)) }
		if err := f.getHandoff(ctx, inputsDir, isVerdict); err != nil {
			return err
		}
	}
	var verdict handoff.Verdict
	if err := json.Unmarshal(p.Output, &verdict); err != nil {
		return fmt.Errorf("the hand-off is not a verdict: %w", err)
	}
	if cause, revisions := neededRevisions(verdict, f.commandLog()); cause != "" {
		return f.returnToBuilder(cause, revisions)
	}
	return f.finish(nil)
}

func (f *activeFlow) writeValidatorInputs(ctx context.Context, dir string) error {
	diff, err := f.diff(ctx)
	if err != nil {
		return err
	}
	return errors.Join(
		writeIndented(filepath.Join(dir, commandLogFile), f.commandLog()),
		writeIndented(filepath.Join(dir, "policy.json"), f.Spec.Rules),
		os.WriteFile(filepath.Join(dir, executor.DiffFile), diff, 0o600),
	)
}

// neededRevisions says why the work cannot go on, if so, and what to ask of the
// builder. A command counts by its last run in its sandbox, and its failure
// outweighs a passing verdict.
func neededRevisions(v handoff.Verdict, log handoff.Log) (cause string, revisions []string) {
	if !v.Pass {
		cause = "the validator did not pass the work: " + cmp.Or(v.Summary, "it gave no reason")
		if revisions = v.Revisions; len(revisions) == 0 {
			revisions = []string{cause}
		}
	}
	for i, entry := range log {
		isRerun := func(later handoff.Entry) bool {
			return later.Command == entry.Command && later.Sandbox == entry.Sandbox
		}
		if failed(entry) && !slices.ContainsFunc(log[i+1:], isRerun) {
			cause = cmp.Or(cause, "the validator passed the work, but "+describeFailure(entry))
			revisions = append(revisions, revisionFor(entry))
		}
	}
	return cause, revisions
}

// returnToBuilder rewinds the flow to the nearest builder. It fails with cause if
// there is none, or if the flow's revisions are used up.
func (s *state) returnToBuilder(cause string, revisions []string) error {
	builder := s.Current
	for builder >= 0 && s.Stages[builder].Role != spec.Builder {
		builder--
	}
	if builder < 0 {
		return errors.New(cause)
	}
	if p := s.progress(); s.Returns >= s.Spec.Revisions && !p.OutOfRevisions {
		p.OutOfRevisions = true
		return fmt.Errorf("after %s, %s", units.Count(s.Returns, "revision"), cause)
	}
	for i := builder; i <= s.Current; i++ {
		s.Progress[i], s.Stages[i].State = progress{}, Pending
	}
	s.Progress[builder] = progress{Revisions: revisions, Revising: true}
	s.Current, s.Returns = builder, s.Returns+1
	return nil
}
