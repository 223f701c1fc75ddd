package clean

import (
	"context"

	"sbx/internal/audit"
	"sbx/internal/fstree"
	"sbx/internal/output"
)

func (c *Cleaner) outputs() (items []*Item, err error) {
	db, err := c.openLog()
	var logged []audit.Summary
	if db != nil {
		logged, err = db.Runs()
	}
	if err != nil { // so it is unknown which runs are live
		return nil, err
	}
	runs := map[string]audit.Summary{}
	for _, run := range logged {
		runs[output.Dir(c.Paths, run.Run)] = run
	}
	for _, dir := range subdirs(output.Root(c.Paths)) {
		item := &Item{Kind: Output, Project: runs[dir].Project, dir: dir, keep: c.Config.Keep.Output}
		item.free = func(context.Context) error { return fstree.Remove(dir) }
		if runs[dir].State == audit.Running {
			item.Needed = errInUse.Error()
		}
		items = append(items, item)
	}
	return items, nil
}
