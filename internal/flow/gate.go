package flow

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/flow/executor"
	"sbx/internal/flow/spec"
	"sbx/internal/fstree"
)

// stageGate shows a stage's hand-off, and the work once there can be any.
func (f *activeFlow) stageGate(ctx context.Context) error {
	stage := f.stage()
	if stage.Role != spec.Scout && stage.Role != spec.Planner {
		return f.workGate(ctx, "")
	}
	text := describeOutput(stage.Role, f.progress().Output)
	if slices.ContainsFunc(f.Spec.Stages[:f.Current+1], changesWork) {
		return f.workGate(ctx, text+"\n")
	}
	return f.passGate(text, "")
}

// workGate asks about the snapshot that would be delivered.
func (f *activeFlow) workGate(ctx context.Context, preface string) error {
	diff, err := f.diff(ctx)
	if err != nil {
		return err
	}
	snapshot, err := fstree.Digest(f.snapshotDir())
	if err != nil {
		return err
	}
	if err := f.passGate(preface+f.describeWork(diff), snapshot); err != nil {
		return err
	}
	// The person may have taken hours, so the delivery compares this once more.
	f.ApprovedSnapshot = snapshot
	return nil
}

// diff returns the changes that the work has made so far.
func (f *activeFlow) diff(ctx context.Context) ([]byte, error) {
	if err := f.ensureSnapshot(ctx); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(f.snapshotDir(), executor.DiffFile))
}

// passGate returns nil if a person approves text, and the snapshot with that
// digest, as they are now. An approval is used once.
func (f *activeFlow) passGate(text, snapshot string) error {
	gate := Gate{Stage: f.Stage, Digest: gateDigest(f.ID, f.Stage, snapshot, text), Text: text}
	approved := f.Gate != nil && f.Gate.Approved
	if approved && f.Gate.Digest != gate.Digest {
		f.template.Warn(fmt.Errorf("the approval of flow %s is void: what it was for has changed", f.ID))
		approved = false
	}
	if !approved {
		if err := f.ask(gate); err != nil {
			return err
		}
	}
	f.Gate, f.LastNotification = nil, ""
	f.setState(Running, "")
	gate.Approved = true
	return writeIndented(filepath.Join(f.Dir, "approved", gate.Digest[:shortestDigest]+".json"), gate)
}

// gateDigest must keep its values, or stored approvals become void.
func gateDigest(id ID, stage, snapshot, text string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\x00%s\x00%s\x00%s", id, stage, snapshot, text))
	return hex.EncodeToString(sum[:])
}

// ask stops the flow at gate, and returns nil if a person approves it at once.
func (f *activeFlow) ask(gate Gate) error {
	f.Gate = &gate
	if f.runner.Ask == nil {
		return errWaiting
	}
	f.setState(Waiting, "")
	if err := f.checkpoint(); err != nil {
		return err
	}
	answer, err := f.runner.Ask(f.record())
	switch {
	case err != nil: // a terminal that went away has decided nothing
		f.template.Warn(err)
	case answer == AnswerApprove:
		return nil
	case answer == AnswerReject:
		return errRejected
	}
	return errWaiting
}
