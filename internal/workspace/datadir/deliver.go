package datadir

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/plan/store"
	"sbx/internal/text/printable"
)

// Deliver writes the outputs of the snapshot in dir to the user's directory, and
// asks for no approval. It does so as a plan, which is applied wholly or not at
// all and can be rolled back. It is safe to repeat, also after a kill.
func (d *Dir) Deliver(ctx context.Context, plans *store.Store, dir string, outputs []Output) (store.ID, error) {
	record, err := d.submit(plans, dir, outputs)
	if err != nil || record.State == store.Applied || record.State == store.RolledBack {
		return record.ID, err
	}
	if err = d.checkUnchanged(outputs); err == nil {
		err = plans.Approve(record.ID, record.Digest)
	}
	if err == nil {
		err = plans.Apply(ctx, record.ID, nil)
	}
	if err != nil {
		// With this plan rejected, the next delivery starts from the directory as it is by then.
		return "", errors.Join(fmt.Errorf("cannot put the outputs in %s: %w", d.data.Root, err), plans.Reject(record.ID, "it could not be applied"))
	}
	return record.ID, nil
}

// submit returns the plan of an earlier delivery of the snapshot, or a new one if
// all of those were rejected.
func (d *Dir) submit(plans *store.Store, dir string, outputs []Output) (store.Record, error) {
	p := &plan.Plan{Root: d.data.Root, Description: "the outputs of a flow"}
	for _, o := range outputs {
		p.Operations = append(p.Operations, plan.Operation{Op: plan.Write, Path: o.Path, Blob: o.Blob, Overwrite: o.Overwrites})
	}
	key := fmt.Sprintf("flow %x", sha256.Sum256(append(p.Encode(), dir...)))
	for {
		record, err := plans.SubmitWork(p, os.DirFS(filepath.Join(dir, blobsName)), d.data, key)
		if err != nil || record.State != store.Rejected {
			return record, err
		}
		key = "flow after " + string(record.ID)
	}
}

// checkUnchanged finds edits by the user since the snapshot. The plan itself
// finds only those since it was submitted.
func (d *Dir) checkUnchanged(outputs []Output) error {
	for _, o := range outputs {
		if now := d.stamp(o.Path); now.Exists && now != o.Old {
			return hint.With(fmt.Errorf("%s has changed since the flow made its own", printable.Word(o.Path)), "move it away, and resume the flow")
		}
	}
	return nil
}
