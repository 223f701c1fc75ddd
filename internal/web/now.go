package web

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/fork"
	"sbx/internal/plan/store"
	"sbx/internal/text/table"
	"sbx/internal/web/access"
)

// The page asks for /now every few seconds, so its lists and texts are bounded.
const (
	nowRows     = 20
	shortText   = 200
	gateExcerpt = 1000
)

func (s *Server) nowRoutes() []route {
	return []route{
		{pattern: "GET /health", needs: access.Submit, handle: s.health},
		{pattern: "GET /now", needs: access.Full, handle: s.now},
	}
}

func (s *Server) health(*http.Request) (reply, error) {
	_, _, err := s.DB.RunsBefore(audit.RunFilter{}, 0, 1) // shows that the log can be read
	return ok(map[string]string{"status": "ok"}), err
}

// nowJSON is all that is at work, waits for a person, or has lately ended.
type nowJSON struct {
	Questions []question       `json:"questions"`
	TimedOut  []question       `json:"timed_out"`
	Plans     []listedPlan     `json:"plans"`
	MorePlans int              `json:"more_plans"`
	Flows     []briefFlow      `json:"flows"`
	MoreFlows int              `json:"more_flows"`
	Forks     []fork.BatchJSON `json:"forks"`
	Runs      []wordedRun      `json:"runs"`
	Ended     []endedWork      `json:"ended"`
	MoreEnded bool             `json:"more_ended"`
	Warnings  []string         `json:"warnings"`
}

func (s *Server) now(*http.Request) (reply, error) {
	questions, questionErr := s.DB.WaitingQuestions()
	timedOut, timedOutErr := s.DB.TimedOutQuestions()
	runs, runErr := s.DB.LiveRuns()
	batches, batchErr := s.DB.LiveBatches()
	if err := cmp.Or(questionErr, timedOutErr, runErr, batchErr); err != nil {
		return reply{}, err
	}
	// A damaged plan or flow must not keep anyone from answering a question.
	plans, warnings := s.openPlans()
	flows, flowErr := s.caches.flows.List(s.Paths)
	ended, endedErr := s.lately(flows)
	if err := errors.Join(flowErr, endedErr); err != nil {
		warnings = append(warnings, table.Clip(err.Error(), gateExcerpt))
	}
	flows = slices.DeleteFunc(flows, func(f flow.Record) bool { return f.State == flow.Done || f.State == flow.Rejected })
	now := nowJSON{
		Questions: listOf(questions, s.describeQuestion), TimedOut: listOf(latestForEachTarget(timedOut), s.describeQuestion),
		MorePlans: max(0, len(plans)-nowRows), MoreFlows: max(0, len(flows)-nowRows),
		Forks: listOf(batches, fork.JSON), Runs: listOf(runs, withWords), Ended: mostTelling(ended), MoreEnded: len(ended) > nowRows,
		Warnings: append([]string{}, warnings...),
	}
	now.Plans, now.Flows = s.listedPlans(plans[now.MorePlans:]), listOf(flows[:len(flows)-now.MoreFlows], abridge)
	for i := range now.Plans {
		p := &now.Plans[i]
		p.Description, p.Reason = table.ClipEnd(p.Description, shortText), table.Clip(p.Reason, shortText)
	}
	return ok(now), nil
}

// latestForEachTarget returns the newest first.
func latestForEachTarget(questions []audit.Question) (latest []audit.Question) {
	for _, q := range slices.Backward(questions) {
		if len(latest) < nowRows && !slices.ContainsFunc(latest, func(later audit.Question) bool { return later.Target == q.Target }) {
			latest = append(latest, q)
		}
	}
	return latest
}

// A briefFlow is a flow with its long texts cut short.
type briefFlow struct {
	flow.JSON
	GateCut bool `json:"gate_cut"`
}

func abridge(r flow.Record) briefFlow {
	brief := briefFlow{JSON: r.JSON()}
	brief.Goal, brief.Cause = table.ClipEnd(brief.Goal, shortText), table.Clip(brief.Cause, 2*shortText)
	for i := range brief.Stages {
		brief.Stages[i].Summary = table.ClipEnd(brief.Stages[i].Summary, shortText/4)
	}
	if gate := brief.Gate; gate != nil && len(gate.Text) > gateExcerpt {
		gate.Text, brief.GateCut = strings.ToValidUTF8(gate.Text[:gateExcerpt], ""), true
	}
	return brief
}

// openPlans returns the plans that could still be applied, oldest first. The page
// polls this, so the store is opened only if there is something to recover.
func (s *Server) openPlans() (open []store.Record, warnings []string) {
	if _, err := config.Load(s.Paths.File()); err != nil { // no plan could be read or answered
		return nil, []string{err.Error()}
	}
	records, interrupted, err := store.Peek(s.Paths, &s.caches.plans)
	if interrupted {
		records, warnings, err = s.recoverPlans()
	}
	if err != nil {
		return nil, []string{err.Error()}
	}
	return slices.DeleteFunc(records, func(r store.Record) bool { return !r.State.Open() }), warnings
}

func (s *Server) recoverPlans() (records []store.Record, notices []string, err error) {
	plans, err := s.openStore()
	if err != nil {
		return nil, nil, err
	}
	defer plans.Close()
	records, err = plans.List()
	return records, plans.Notices(), err
}

// listOf converts items. It never returns nil, which JSON would show as null.
func listOf[From, To any](items []From, convert func(From) To) []To {
	list := make([]To, len(items))
	for i, item := range items {
		list[i] = convert(item)
	}
	return list
}
