package inplace

import (
	"sbx/internal/audit"
	"sbx/internal/snapshot/summary"
)

// Changes returns the outcome as the log keeps it, which is for longer than the snapshots.
func (o Outcome) Changes() audit.Changes {
	s := o.Summary
	c := audit.Changes{Created: s.Created, Changed: s.Changed, Moved: s.Moved, Deleted: s.Deleted, Commits: s.Commits()}
	if c.Undoable = !s.IsEmpty(); c.Undoable {
		c.Summary = s.Counts()
	}
	if s.DeletedMuch() {
		c.Loss = s.Loss()
	}
	for _, change := range s.Changes {
		path := audit.ChangedPath{Path: summary.Name(o.Project, change), Change: "changed"}
		if change.Before == nil {
			path.Change = "created"
		} else if change.After == nil {
			path.Change = "deleted"
		}
		if len(c.Paths) < audit.MaxChangedPaths && !summary.ImpliedByEntries(change) {
			c.Paths = append(c.Paths, path)
		}
	}
	for _, plan := range o.Plans {
		c.Plans = append(c.Plans, string(plan.ID))
	}
	return c
}
