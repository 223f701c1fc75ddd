// Package undo shows and takes back what a run changed in its project. Start at
// [Find], [Open] and [Run.Prepare].
//
// Three trees decide what an undo does: the snapshots from before and after the
// run, and one of the files as they are now. verdict.go judges each change, git.go
// keeps a repository whole, and apply.go makes the result a plan.
package undo

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/plan/store"
	"sbx/internal/snapshot"
	"sbx/internal/snapshot/summary"
	"sbx/internal/statefile"
	"sbx/internal/workspace/inplace"
)

// ErrNoRun is the error for an ID that no run has.
var ErrNoRun = errors.New("there is no run")

// Find returns the record of a run. audit.Last is the last of the project in dir, and
// never an earlier one in its place. logged are the runs in the log, which may be lost.
func Find(paths config.Paths, id audit.RunID, dir string, logged []audit.Summary) (snapshot.Record, error) {
	records, unreadable := allRecords(paths)
	runs := make([]audit.Run, 0, len(logged))
	for _, run := range logged {
		runs = append(runs, run.Run)
	}
	for _, r := range records {
		if !slices.ContainsFunc(logged, func(run audit.Summary) bool { return isRun(r, run.Run) }) {
			runs = append(runs, audit.Run{ID: audit.RunID(r.Run), Project: r.Project, Start: r.Began})
		}
	}
	slices.SortStableFunc(runs, func(a, b audit.Run) int { return a.Start.Compare(b.Start) })
	if id == audit.Last {
		runs = config.InProject(paths, dir, runs, func(run audit.Run) string { return run.Project })
	} else {
		runs = slices.DeleteFunc(runs, func(run audit.Run) bool { return run.ID != id })
	}
	if len(runs) == 0 && id == audit.Last {
		return snapshot.Record{}, hint.With(errors.New("the project that you are in has had no run"), whereToLook(logged))
	} else if len(runs) == 0 {
		return snapshot.Record{}, hint.With(fmt.Errorf("%w %q", ErrNoRun, id), "`sbx runs` lists them")
	}

	run := runs[len(runs)-1]
	if i := slices.IndexFunc(records, func(r snapshot.Record) bool { return isRun(r, run) }); i >= 0 {
		return records[i], nil
	} else if unreadable != nil {
		return snapshot.Record{}, fmt.Errorf("cannot find the snapshot of run %s: %w", run.ID, unreadable)
	}
	// It has no snapshot, so it came from the log.
	i := slices.IndexFunc(logged, func(s audit.Summary) bool { return s.ID == run.ID })
	return snapshot.Record{}, whyNoSnapshot(paths, logged[i])
}

// whyNoSnapshot names only the causes that the run's record leaves open.
func whyNoSnapshot(paths config.Paths, run audit.Summary) error {
	because := func(cause, advice string) error {
		return hint.With(fmt.Errorf("run %s has no snapshot: %s", run.ID, cause), advice)
	}
	plans, _, _ := store.Peek(paths, nil) // `sbx plan list` reports those that cannot be read
	for _, p := range slices.Backward(plans) {
		if p.Origin.Run != run.ID || p.Origin.Root != run.Project || p.Origin.Kind != store.Stage && p.Origin.Kind != store.Inbox {
			continue
		}
		advice := fmt.Sprintf("to look: sbx plan show %s", p.ID)
		if p.State == store.Applied {
			advice += fmt.Sprintf("; to take it back: sbx plan rollback %s", p.ID)
		}
		return because(fmt.Sprintf("its changes went into plan %s, which is %s", p.ID, p.State), advice)
	}
	cause := "it worked on a stage, or had --snapshot=false"
	switch {
	case run.Outcome == audit.OutcomeNotStarted:
		return hint.With(fmt.Errorf("run %s did not start, so it changed nothing", run.ID), LastChange(paths, run.Project))
	case run.Role == audit.RoleStage:
		return because("it worked in a flow's workspace", "to look: sbx flow show "+run.Parent)
	case run.Role == audit.RoleExec:
		return because("its changes count as those of run "+run.Parent, "to look: sbx diff "+run.Parent)
	case run.Role != "":
		return because("it worked on a fork's checkout", "the forks' work is on branches: sbx fork show "+run.Parent)
	case run.Legacy:
		return because("it is from an older sbx, which saved none", "")
	case run.Changes != nil && run.Changes.Undoable:
		return because("it was pruned", "`sbx show "+string(run.ID)+"` still sums up its changes")
	case run.Changes != nil:
		cause = "it changed nothing in the project"
	case run.State == audit.Finished:
		cause = "the project was not saved for it, as with --snapshot=false"
	}
	return because(cause, LastChange(paths, run.Project))
}

func whereToLook(logged []audit.Summary) string {
	if len(logged) == 0 {
		return "change to the folder in which the run was started"
	}
	last := logged[len(logged)-1]
	return fmt.Sprintf("name a run from `sbx runs`; the last one is %s, in %s", last.ID, last.Project)
}

func isRun(r snapshot.Record, run audit.Run) bool {
	return r.Run == string(run.ID) && r.Project == run.Project
}

func allRecords(paths config.Paths) (all []snapshot.Record, err error) {
	stores, err := snapshot.Stores(paths)
	for _, s := range stores {
		records, readErr := s.Records()
		all, err = append(all, records...), errors.Join(err, readErr)
	}
	return all, err
}

// LastChange returns a hint that names the newest run which changed the project, or "".
func LastChange(paths config.Paths, project string) string {
	records, _ := snapshot.Open(paths, project).Records() // a hint can do without some
	for _, r := range slices.Backward(records) {
		if r.Changed {
			return fmt.Sprintf("the last run that changed the project is %s; `sbx diff %[1]s` shows how", r.Run)
		}
	}
	return ""
}

// A Run is a run's two snapshots, which last until Close.
type Run struct {
	snapshot.Record
	Before, After *snapshot.Tree // After is the present, if the run is unfinished
	Live          bool

	Store  *snapshot.Store
	inUse  *statefile.Handle
	others []snapshot.Record // the project's runs that were going on at the same time
}

// Open first finishes the project's runs that were killed, and passes them to report.
func Open(ctx context.Context, host inplace.Host, of snapshot.Record, report func(snapshot.Record, inplace.Outcome)) (_ *Run, err error) {
	r := &Run{Record: of, Store: snapshot.Open(host.Paths, of.Project)}
	if r.inUse, err = r.Store.Use(ctx); err != nil {
		return nil, err
	}
	if err := inplace.Recover(ctx, host, r.Store, report); err != nil {
		host.Notice(err.Error()) // the next run says what to do, and does not start
	}
	if err = r.load(ctx); err != nil {
		r.Close()
		return nil, fmt.Errorf("cannot read the snapshots of run %s: %w", of.Run, err)
	}
	return r, nil
}

func (r *Run) load(ctx context.Context) (err error) {
	records, _ := r.Store.Records() // Find has read the one that matters
	for i, record := range records {
		if records[i].Ended = record.End(); record.Run == r.Run && record.Began.Equal(r.Began) {
			r.Record = records[i]
		}
	}
	r.others = slices.DeleteFunc(records, func(other snapshot.Record) bool {
		return other.Dir == r.Dir || other.Ended.Before(r.Began) || other.Began.After(r.Ended)
	})
	if r.Before, err = r.Store.Load(r.Record.Before); err != nil {
		return err
	}
	if r.Finished() {
		r.After, err = r.Store.Load(r.Record.After)
		return err
	}
	r.Live = r.IsLive()
	r.Killed = !r.Live
	r.After, err = inplace.Current(ctx, r.Store, r.Record, r.Before)
	return err
}

// Close lets the snapshots be pruned again.
func (r *Run) Close() { r.inUse.Unlock() }

// cameLater reports whether e was written after the run's sbx was killed.
func (r *Run) cameLater(e *snapshot.Entry) bool {
	return r.Killed && e != nil && e.Changed > r.Ended.UnixNano()
}

// Summary sums up what the run changed in the selection.
func (r *Run) Summary(ctx context.Context, in Selection) summary.Summary {
	return summary.Of(ctx, r.Store, r.Before, r.After, func(path string) bool {
		return in.covers(path) && (r.Before.Find(path) != nil || !r.cameLater(r.After.Find(path)))
	})
}
