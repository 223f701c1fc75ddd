package runs

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/plan/store"
	"sbx/internal/report"
)

// Report is report.Build, with all else that needs a person. db is nil if there is no log.
func Report(paths config.Paths, db *audit.DB, q report.Query, now time.Time) (r *report.Report, err error) {
	var runs []audit.Summary
	if r = report.Empty(q); db != nil {
		if r, err = report.Build(db, paths, q, now); err == nil && countKilled(paths, r.Summaries...) {
			r, err = report.Build(db, paths, q, now)
		}
		if err != nil {
			return nil, err
		}
		runs = r.Summaries
	}
	plans, _, planErr := store.Peek(paths, nil)
	flows, flowErr := flow.List(paths)
	for _, err := range []error{planErr, flowErr} {
		if err != nil {
			r.Notices = append(r.Notices, err.Error())
		}
	}

	r.Protected = withoutHeld(paths, r.Protected, plans)
	for _, run := range slices.Backward(runs) {
		if item, ok := badEnd(run); ok {
			r.Attention = append(r.Attention, item)
		}
		if run.Changes != nil && run.Changes.Loss != "" {
			r.Attention = append(r.Attention, deletion(run, WasUndone(run, plans)))
		}
	}
	// What waits is listed however old it is.
	for _, p := range slices.Backward(plans) {
		waits := (p.State == store.Pending || p.State == store.Failed) && p.Origin.Kind != store.Undo
		if waits && cmp.Or(q.Project, p.Root) == p.Root && cmp.Or(r.Run, p.Origin.Run) == p.Origin.Run {
			r.Attention = append(r.Attention, waitingPlan(p))
		}
	}
	for _, f := range flows {
		if f.AwaitsAnswer() && cmp.Or(q.Project, config.RealPath(f.Target)) == config.RealPath(f.Target) && r.Run == "" {
			r.Attention = append(r.Attention, report.Item{
				Kind: report.Gate, ID: string(f.ID), Project: f.Target, Time: f.Updated.UTC(),
				Text: fmt.Sprintf("flow %s waits at a gate", f.ID), Command: fmt.Sprintf("sbx flow show %s", f.ID),
			})
		}
	}
	slices.SortStableFunc(r.Attention, func(a, b report.Item) int {
		return slices.Index(report.Kinds(), a.Kind) - slices.Index(report.Kinds(), b.Kind)
	})
	return r, nil
}

// withoutHeld drops the changes that are only in a plan, and so cannot run on the host.
func withoutHeld(paths config.Paths, changes []report.ProtectedChange, plans []store.Record) []report.ProtectedChange {
	for _, p := range plans {
		ofRun := func(c report.ProtectedChange) bool { return c.Run == p.Origin.Run && c.Project == p.Origin.Root }
		if p.Origin.Kind != store.Held || p.State == store.Applied || p.State.Busy() || !slices.ContainsFunc(changes, ofRun) {
			continue
		}
		operations, _ := store.PeekOperations(paths, p) // in doubt, the warning stays
		held := map[string]bool{}
		for _, o := range operations {
			held[filepath.Join(p.Root, o.Path)] = true
		}
		changes = slices.DeleteFunc(changes, func(c report.ProtectedChange) bool { return ofRun(c) && held[c.Path] && c.MovedTo == "" })
	}
	return changes
}

func runItem(kind report.Kind, run audit.Summary, text, command string) report.Item {
	return report.Item{
		Kind: kind, ID: string(run.ID), Project: run.Project, Time: run.Start.UTC(),
		Text: fmt.Sprintf("run %s %s", run.ID, text), Command: fmt.Sprintf("sbx %s %s", command, run.ID),
	}
}

// badEnd passes over a check or a flow's command that has failed, which is a finding
// of theirs and no fault.
func badEnd(run audit.Summary) (report.Item, bool) {
	isTest := run.Role == audit.RoleCheck || run.Role == audit.RoleStage && run.Agent == ""
	if run.Outcome == audit.OutcomeDone || run.Outcome == audit.OutcomeRunning || isTest && run.Outcome == audit.OutcomeFailed {
		return report.Item{}, false
	}
	item := runItem(report.BadEnd, run, run.Words(), "show")
	item.Outcome = run.Outcome
	item.Cause, _, _ = strings.Cut(run.Cause, "\n")
	return item, true
}

func deletion(run audit.Summary, undone bool) report.Item {
	if undone {
		return runItem(report.Deletion, run, "deleted "+run.Changes.Loss+", and an undo has followed", "show")
	}
	return runItem(report.Deletion, run, "DELETED "+run.Changes.Loss, "undo")
}

func waitingPlan(p store.Record) report.Item {
	item := report.Item{
		Kind: report.Plan, ID: string(p.ID), Project: p.Root, Time: p.Created.UTC(),
		Text: fmt.Sprintf("plan %s waits", p.ID), Command: fmt.Sprintf("sbx plan show %s", p.ID),
	}
	if p.State == store.Failed {
		item.Text, item.Cause = fmt.Sprintf("plan %s could not be applied", p.ID), p.Reason
	} else if p.Origin.Kind == store.Held {
		item.Kind, item.Text = report.Held, fmt.Sprintf("plan %s holds changes of run %s to protected paths", p.ID, p.Origin.Run)
	}
	return item
}
