package site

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
	"sbx/internal/sandbox"
	"sbx/internal/text/printable"
)

// deliver goes through the desk, so that it happens wholly or not at all, and
// can be rolled back.
func (r *room) deliver(ctx context.Context, dir string) (_ Delivery, err error) {
	outputs, err := load[[]output](filepath.Join(dir, manifestFile))
	if err != nil || len(outputs) == 0 {
		return Delivery{}, err
	}
	var delivery Delivery
	p := &plan.Plan{Root: r.project.Root, Description: "the outputs of a flow"}
	for _, o := range outputs {
		p.Operations = append(p.Operations, plan.Operation{Op: plan.Write, Path: o.Path, Blob: o.Blob, Overwrite: o.Overwrites})
		delivery.Files = append(delivery.Files, filepath.Join(p.Root, o.Path))
	}
	d, err := store.Open(r.job.Paths, r.job.Config, sandbox.DescribeProject)
	if err != nil {
		return Delivery{}, err
	}
	defer func() {
		for _, text := range d.Notices() {
			r.job.Notice(text)
		}
		err = errors.Join(err, d.Close())
	}()
	record, err := r.submit(d, p, dir)
	if err != nil {
		return Delivery{}, err
	}
	if delivery.Plan = string(record.ID); record.State == store.Applied || record.State == store.RolledBack {
		return delivery, nil
	}
	if err = r.checkUnedited(outputs); err == nil {
		err = d.Approve(record.ID, record.Digest) // the flow's gates have done so
	}
	if err == nil {
		err = d.Apply(ctx, record.ID, nil)
	}
	if err != nil {
		// The next delivery then starts from the folder as it is by that time.
		return Delivery{}, errors.Join(fmt.Errorf("cannot put the outputs in %s: %w", p.Root, err), d.Reject(record.ID, "it could not be applied"))
	}
	return delivery, nil
}

// checkUnedited covers the wait at a gate. The plan covers the time since.
func (r *room) checkUnedited(outputs []output) error {
	for _, o := range outputs {
		if now := r.stamp(o); now.Exists && now != o.Old {
			return hint.With(fmt.Errorf("%s has changed since the flow made its own", printable.Word(o.Path)), "move it away, and resume the flow")
		}
	}
	return nil
}

// submit returns the plan of an earlier delivery of the snapshot in dir, or if
// all those were rejected a new one.
func (r *room) submit(d *store.Store, p *plan.Plan, dir string) (store.Record, error) {
	key := fmt.Sprintf("flow %x", sha256.Sum256(append(p.Encode(), dir...)))
	for {
		record, err := d.SubmitWork(p, os.DirFS(filepath.Join(dir, blobsName)), r.project, key)
		if err != nil || record.State != store.Rejected {
			return record, err
		}
		key = "flow after " + string(record.ID)
	}
}
