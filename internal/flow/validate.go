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

	"sbx/internal/flow/handoff"
	"sbx/internal/flow/site"
	"sbx/internal/flow/spec"
	"sbx/internal/text/units"
)

const logFile = "log.json"

// validate has the work judged, and sends it back if it falls short. A verdict
// is final for the work that it is about: a resume does not ask for a kinder one.
func (d *driver) validate(ctx context.Context) error {
	p := d.progress()
	if p.Output == nil {
		inputs := filepath.Join(d.row().Dir, "inputs")
		if err := d.exhibit(ctx, inputs); err != nil {
			return err
		}
		err := d.consult(ctx, inputs, func(output json.RawMessage) error { return json.Unmarshal(output, new(handoff.Verdict)) })
		if err != nil {
			return err
		}
	}
	var verdict handoff.Verdict
	if err := json.Unmarshal(p.Output, &verdict); err != nil {
		return fmt.Errorf("the hand-off is not a verdict: %w", err)
	}
	cause, revisions := objections(verdict, d.log())
	if cause == "" {
		return d.finish(nil)
	}
	builder := d.At
	for builder >= 0 && d.Stages[builder].Role != spec.Builder {
		builder--
	}
	if builder < 0 {
		return errors.New(cause)
	}
	if d.Returns >= d.Recipe.Revisions && !p.Spent {
		p.Spent = true
		return fmt.Errorf("after %s, %s", units.Count(d.Returns, "revision"), cause)
	}
	for i := builder; i <= d.At; i++ {
		d.Progress[i], d.Stages[i].State = progress{}, Pending
	}
	d.Progress[builder] = progress{Revisions: revisions, Revising: true}
	d.At, d.Returns = builder, d.Returns+1
	return nil
}

// exhibit puts what a validator may read into dir.
func (d *driver) exhibit(ctx context.Context, dir string) error {
	if err := d.freeze(ctx); err != nil {
		return err
	}
	diff, err := os.ReadFile(filepath.Join(d.snapshotDir(), site.DiffFile))
	if err != nil {
		return err
	}
	return errors.Join(
		writeJSON(filepath.Join(dir, logFile), d.log()),
		writeJSON(filepath.Join(dir, "policy.json"), d.Recipe.Rules),
		os.WriteFile(filepath.Join(dir, site.DiffFile), diff, 0o600),
	)
}

// objections says why the work cannot go on, if so, and what to ask of the
// builder. A command counts by its last run in its sandbox, and no verdict
// outweighs it.
func objections(v handoff.Verdict, log handoff.Log) (cause string, revisions []string) {
	if !v.Pass {
		cause = "the validator did not pass the work: " + cmp.Or(v.Summary, "it gave no reason")
		if revisions = v.Revisions; len(revisions) == 0 {
			revisions = []string{cause}
		}
	}
	for i, entry := range log {
		again := func(later handoff.Entry) bool {
			return later.Command == entry.Command && later.Sandbox == entry.Sandbox
		}
		if failed(entry) && !slices.ContainsFunc(log[i+1:], again) {
			cause = cmp.Or(cause, "the validator passed the work, but "+outcome(entry))
			revisions = append(revisions, complaint(entry))
		}
	}
	return cause, revisions
}
