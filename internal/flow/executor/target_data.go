package executor

import (
	"context"
	"errors"
	"io"
	"path/filepath"

	"sbx/internal/job"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
	"sbx/internal/workspace"
	"sbx/internal/workspace/datadir"
)

// A dataTarget is a data room. Its work is delivered as files in outputs/.
type dataTarget struct {
	template job.Job
	data     *datadir.Dir
}

func openData(o Options) (*dataTarget, error) {
	data, err := datadir.Open(o.Template.Paths, o.Target, o.Dir)
	return &dataTarget{o.Template, data}, err
}

func (t *dataTarget) origin(home string) *sandbox.Origin { return t.data.Origin(home) }

func (t *dataTarget) dirs() []string { return []string{t.data.Root()} }

func (t *dataTarget) workspace(writable bool) workspace.Workspace { return t.data.Workspace(writable) }

func (t *dataTarget) snapshot(ctx context.Context, dir string) error {
	var outputs []datadir.Output
	err := writeDiff(dir, func(diff io.Writer) (err error) {
		outputs, err = t.data.Snapshot(ctx, dir, diff)
		return err
	})
	if err != nil {
		return err
	}
	return writeJSON(filepath.Join(dir, manifestFile), outputs)
}

func (t *dataTarget) deliver(ctx context.Context, dir string) (d Delivery, err error) {
	outputs, err := readJSON[[]datadir.Output](filepath.Join(dir, manifestFile))
	if err != nil || len(outputs) == 0 {
		return d, err
	}
	plans, err := store.Open(t.template.Paths, t.template.Config, sandbox.DescribeProject)
	if err != nil {
		return d, err
	}
	defer func() {
		for _, text := range plans.Notices() {
			t.template.Notice(text)
		}
		err = errors.Join(err, plans.Close())
	}()
	id, err := t.data.Deliver(ctx, plans, dir, outputs)
	if err != nil {
		return d, err
	}
	d.Plan = string(id)
	for _, o := range outputs {
		d.Files = append(d.Files, filepath.Join(t.data.Root(), o.Path))
	}
	return d, nil
}
