// Package runs is what the commands and the API do with a run that has been started:
// [Describe] it, [Stop] it, [Exec] a command in it, and [Report] on those that need a person.
package runs

import (
	"cmp"
	"context"
	"slices"
	"time"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/output"
	"sbx/internal/plan/store"
	"sbx/internal/report"
	"sbx/internal/snapshot"
	"sbx/internal/workspace/inplace"
)

// Details are all that is on record of a run. Its texts are not escaped.
type Details struct {
	audit.Summary
	Message   string            // the agent's last
	Hosts     []audit.HostTotal // those with denials first
	Requests  []audit.HostRequest
	Execs     []audit.Summary
	Denied    []report.Entry // still to be decided
	Unreached []audit.Unreached
	Check     *int           // the exit code of a fork's --check, if that has run
	Plans     []store.Record // that came of it, or undo it
}

// Describe gathers a run's details.
func Describe(paths config.Paths, db *audit.DB, run audit.Summary) (Details, error) {
	d, err := Outline(paths, db, run)
	silent := func(h audit.HostTotal) bool { return h.Port != 0 && h.Allowed > 0 && h.BytesDown == 0 }
	if err == nil && slices.ContainsFunc(d.Hosts, silent) { // or no request need be read
		d.Unreached, err = db.UnreachedBy(run.ID)
	}
	if err != nil || d.Summary.Denied+len(d.Requests) == 0 {
		return d, err
	}
	r, err := report.Build(db, paths, report.Query{Run: run.ID, Limit: report.Limit{Hosts: 5}}, time.Now())
	if err == nil {
		d.Denied = r.Denied
	}
	return d, err
}

// Outline is Describe without Denied and Unreached, which take the longest.
func Outline(paths config.Paths, db *audit.DB, run audit.Summary) (d Details, err error) {
	if countKilled(paths, run) {
		if run, err = db.Run(run.ID); err != nil {
			return d, err
		}
	}
	d = Details{Summary: run, Message: output.Message(output.Dir(paths, run.Run))}
	if d.Hosts, err = db.HostsOf(run.ID); err != nil {
		return d, err
	}
	slices.SortStableFunc(d.Hosts, func(a, b audit.HostTotal) int { return cmp.Compare(b.Denied, a.Denied) })
	if d.Requests, err = db.HostRequests(audit.Scope{Runs: []audit.RunID{run.ID}}); err != nil {
		return d, err
	}
	if d.Execs, err = db.ExecsIn(run.ID); err != nil {
		return d, err
	}
	if run.Role == audit.RoleFork {
		batch, _ := db.Batch(audit.BatchID(run.Parent)) // then it has no forks
		if i := slices.IndexFunc(batch.Forks, func(f audit.Fork) bool { return f.Run == run.ID }); i >= 0 {
			d.Check = batch.Forks[i].CheckExit
		}
	}
	plans, _, _ := store.Peek(paths, nil) // `sbx plan list` reports those that cannot be read
	d.Plans = plansOf(run, plans)
	return d, nil
}

func plansOf(run audit.Summary, plans []store.Record) []store.Record {
	return slices.DeleteFunc(slices.Clone(plans), func(p store.Record) bool {
		named := run.Changes != nil && slices.Contains(run.Changes.Plans, string(p.ID))
		return !named && (p.Origin.Run != run.ID || p.Origin.Root != run.Project)
	})
}

// WasUndone reports whether `sbx undo` has taken back any of the run.
func (d Details) WasUndone() bool { return slices.ContainsFunc(d.Plans, isUndone) }

// WasUndone is [Details.WasUndone] for one who has all the plans.
func WasUndone(run audit.Summary, plans []store.Record) bool {
	return slices.ContainsFunc(plans, func(p store.Record) bool {
		return p.Origin.Run == run.ID && p.Origin.Root == run.Project && isUndone(p)
	})
}

func isUndone(p store.Record) bool { return p.Origin.Kind == store.Undo && p.State == store.Applied }

// DetailsJSON is Details as `sbx show` gives them.
type DetailsJSON struct {
	audit.RunJSON
	Message  string            `json:"last_message"`
	WaitedMS int64             `json:"waited_ms"`
	Hosts    []audit.HostTotal `json:"hosts"`
	Requests []requestJSON     `json:"host_requests"`
	Execs    []audit.RunJSON   `json:"execs"`
}

type requestJSON struct {
	Host   string `json:"host"`
	Port   uint16 `json:"port"`
	Reason string `json:"agent_reason"`
}

// JSON returns d in its published form.
func (d Details) JSON() DetailsJSON {
	j := DetailsJSON{d.Summary.JSON(), d.Message, d.Waits.Total.Milliseconds(), append([]audit.HostTotal{}, d.Hosts...), []requestJSON{}, []audit.RunJSON{}}
	for _, r := range d.Requests {
		j.Requests = append(j.Requests, requestJSON{r.Target.Host(), r.Target.Port(), r.Reason})
	}
	for _, exec := range d.Execs {
		j.Execs = append(j.Execs, exec.JSON())
	}
	return j
}

// countKilled finishes the runs whose sbx was killed before it had counted their changes, as
// the next run of their project would. It reports whether there were any.
func countKilled(paths config.Paths, runs ...audit.Summary) (found bool) {
	for _, run := range runs {
		if run.State != audit.Interrupted || run.Changes != nil || run.Role != "" || run.Project == "" {
			continue
		}
		settings, err := config.Load(paths.File())
		if err != nil {
			return found
		}
		store := snapshot.Open(paths, run.Project)
		if inUse, err := store.Use(context.Background()); err == nil { // or its changes stay unknown
			_ = inplace.Recover(context.Background(), inplace.Host{Paths: paths, Config: settings, Notice: func(string) {}}, store, func(killed snapshot.Record, o inplace.Outcome) {
				RecordRecovered(paths, killed, o)
				found = true
			})
			inUse.Unlock()
		}
	}
	return found
}

// RecordRecovered adds to the log what a killed run turns out to have changed. The log
// may have been replaced since, so it does what it can.
func RecordRecovered(paths config.Paths, killed snapshot.Record, o inplace.Outcome) {
	if db, err := audit.OpenExisting(paths.Log()); err == nil {
		_ = db.RecordChanges(audit.RunID(killed.Run), o.Changes())
		_ = db.Close()
	}
}
