package web

import (
	"net/http"
	"slices"

	"sbx/internal/ask"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/flow"
	"sbx/internal/fork"
	"sbx/internal/plan/store"
	"sbx/internal/web/access"
)

// nowPlans keeps an agent that submits many plans from flooding the page.
const nowPlans = 20

func (s *Server) nowRoutes() []route {
	return []route{
		{pattern: "GET /health", needs: access.Submit, handle: s.health},
		{pattern: "GET /now", needs: access.Full, handle: s.now},
	}
}

func (s *Server) health(*http.Request) (reply, error) {
	_, _, err := s.DB.RunsBefore(0, 1) // shows that the log can be read
	return ok(map[string]string{"status": "ok"}), err
}

// nowJSON is all that is at work or waits for a person.
type nowJSON struct {
	Questions []ask.QuestionJSON `json:"questions"`
	Plans     []nowPlan          `json:"plans"`
	MorePlans int                `json:"more_plans"`
	Flows     []flow.JSON        `json:"flows"`
	Forks     []fork.BatchJSON   `json:"forks"`
	Runs      []audit.RunJSON    `json:"runs"`
	Warnings  []string           `json:"warnings"`
}

type nowPlan struct {
	store.RecordJSON
	ProblemCount int `json:"problem_count"` // at submission
}

func (s *Server) now(*http.Request) (reply, error) {
	questions, err := s.DB.WaitingQuestions()
	if err != nil {
		return reply{}, err
	}
	runs, err := s.DB.LiveRuns()
	if err != nil {
		return reply{}, err
	}
	batches, err := s.DB.LiveBatches()
	if err != nil {
		return reply{}, err
	}
	// A damaged plan or flow must not keep anyone from answering a question.
	plans, warnings := s.openPlans()
	flows, err := flow.List(s.Paths)
	if err != nil {
		warnings = append(warnings, err.Error())
	}
	flows = slices.DeleteFunc(flows, func(f flow.Record) bool { return f.State != flow.Running && f.State != flow.Waiting })
	older := max(0, len(plans)-nowPlans)
	return ok(nowJSON{
		Questions: listOf(questions, ask.JSON),
		Plans:     listOf(plans[older:], func(r store.Record) nowPlan { return nowPlan{r.JSON(), r.Problems} }),
		MorePlans: older,
		Flows:     listOf(flows, flow.Record.JSON),
		Forks:     listOf(batches, fork.JSON),
		Runs:      listOf(runs, audit.Summary.JSON),
		Warnings:  append([]string{}, warnings...),
	}), nil
}

// openPlans returns the plans that could still be applied, oldest first. The page
// polls this, so the store is opened only if there is something to recover.
func (s *Server) openPlans() (open []store.Record, warnings []string) {
	if _, err := config.Load(s.Paths.File()); err != nil { // no plan could be read or answered
		return nil, []string{err.Error()}
	}
	records, interrupted, err := store.Peek(s.Paths)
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
