package web

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"sbx/internal/audit"
	"sbx/internal/control"
	"sbx/internal/flow"
	"sbx/internal/fork"
	"sbx/internal/plan/store"
	"sbx/internal/report"
	"sbx/internal/runs"
	"sbx/internal/text/table"
)

// An endedWork is a run, a batch or a flow that is over.
type endedWork struct {
	Kind    control.Kind `json:"kind"`
	ID      string       `json:"id"`
	Title   string       `json:"title"`
	Project string       `json:"project"`
	Ended   time.Time    `json:"ended"`
	Result  string       `json:"result"`
	Well    bool         `json:"well"`
	Changes string       `json:"changes"`
	Loss    string       `json:"loss"`
	Denied  int          `json:"denied"`
	Cost    *float64     `json:"cost_usd"`
}

// lately returns what has ended in the period of a daily report, the newest first.
func (s *Server) lately(flows []flow.Record) ([]endedWork, error) {
	since := time.Now().Add(-report.DefaultPeriod)
	latest, runErr := s.DB.EndedRuns(since, 10*nowRows)
	batches, batchErr := s.DB.BatchesBefore("", nowRows+1)
	plans, _, _ := store.Peek(s.Paths, &s.caches.plans) // openPlans reports that
	ended := listOf(latest, func(run audit.Summary) endedWork {
		return endedRun(run, run.Changes != nil && run.Changes.Undoable && runs.WasUndone(run, plans))
	})
	for _, b := range batches {
		if !b.Alive {
			ended = append(ended, endedBatch(b))
		}
	}
	for _, f := range flows {
		if f.State == flow.Done || f.State == flow.Rejected {
			ended = append(ended, endedWork{
				Kind: control.Flow, ID: string(f.ID), Title: f.Goal, Project: f.Target, Ended: f.Updated,
				Result: string(f.State), Well: f.State == flow.Done, Changes: f.Delivery.Branch, Cost: (*float64)(f.TotalCost()),
			})
		}
	}
	ended = slices.DeleteFunc(ended, func(w endedWork) bool { return w.Ended.Before(since) })
	slices.SortStableFunc(ended, func(a, b endedWork) int { return b.Ended.Compare(a.Ended) })
	return ended, errors.Join(runErr, batchErr)
}

// mostTelling shortens the list, and drops what went well before what did not.
func mostTelling(ended []endedWork) []endedWork {
	for i := len(ended) - 1; i >= 0 && len(ended) > nowRows; i-- {
		if ended[i].Well && ended[i].Loss == "" {
			ended = slices.Delete(ended, i, i+1)
		}
	}
	ended = ended[:min(len(ended), nowRows)]
	for i := range ended {
		ended[i].Title = table.ClipEnd(ended[i].Title, shortText)
	}
	return ended
}

func endedRun(run audit.Summary, undone bool) endedWork {
	w := endedWork{
		Kind: control.Run, ID: string(run.ID), Title: cmp.Or(run.Name, strings.Join(run.Command, " ")), Project: run.Project,
		Ended: run.Start.Add(run.Duration), Result: run.Words(), Well: run.Outcome == audit.OutcomeDone, Denied: run.Denied, Cost: run.Usage.Cost,
	}
	if undone {
		w.Changes = run.Changes.Summary + ", undone"
	} else if run.Changes != nil {
		w.Changes, w.Loss = run.Changes.Summary, run.Changes.Loss
	}
	return w
}

func endedBatch(b audit.Batch) endedWork {
	total := fork.Totals(b)
	w := endedWork{
		Kind: control.Batch, ID: string(b.ID), Project: cmp.Or(b.URL, b.Repo), Ended: b.Started.Add(total.Duration),
		Result: fork.Result(b), Well: fork.Succeeded(b),
	}
	if len(b.Forks) > 0 {
		w.Title = b.Forks[0].Prompt
	}
	if total.KnownCosts > 0 {
		w.Cost = &total.Cost
	}
	return w
}
