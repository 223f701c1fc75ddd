package web

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/notify"
	"sbx/internal/plan"
	"sbx/internal/plan/apply"
	"sbx/internal/plan/show"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
	"sbx/internal/web/access"
)

const (
	maxPlanBody  = 8 << 20
	plansPerPage = 100
)

func (s *Server) planRoutes() []route {
	return []route{
		{pattern: "GET /plans", needs: access.Full, handle: s.withStore(s.listPlans)},
		{pattern: "POST /plans", needs: access.Submit, handle: s.withStore(s.submitPlan), maxBody: maxPlanBody},
		{pattern: "GET /plans/{id}", needs: access.Submit, handle: s.onPlan(showPlan)},
		{pattern: "POST /plans/{id}/validate", needs: access.Submit, handle: s.onPlan(validatePlan)},
		{pattern: "POST /plans/{id}/approve", needs: access.Full, handle: s.onPlan(approvePlan)},
		{pattern: "POST /plans/{id}/reject", needs: access.Full, handle: s.onPlan(rejectPlan)},
		{pattern: "POST /plans/{id}/apply", needs: access.Full, handle: s.onPlan(applyPlan)},
		{pattern: "POST /plans/{id}/rollback", needs: access.Full, handle: s.onPlan(rollBackPlan)},
	}
}

// openStore opens the store as a command would: with the settings as they are now,
// so that a root which was withdrawn is closed at once.
func (s *Server) openStore() (*store.Store, error) {
	settings, err := config.Load(s.Paths.File())
	if err != nil {
		return nil, err
	}
	return store.Open(s.Paths, settings, sandbox.DescribeProject)
}

// withStore opens the store for one request.
func (s *Server) withStore(act func(*http.Request, *store.Store) (reply, error)) func(*http.Request) (reply, error) {
	return func(r *http.Request) (reply, error) {
		plans, err := s.openStore()
		if err != nil {
			return reply{}, storeFailure(r, err)
		}
		defer plans.Close()
		answer, err := act(r, plans)
		for _, notice := range plans.Notices() {
			logNotice(notice)
		}
		if err != nil {
			return planFailure(err)
		}
		return answer, nil
	}
}

func logNotice(text string) { fmt.Fprintln(os.Stderr, "sbx:", printable.Line(text)) }

// storeFailure keeps the cause, which may quote the settings, from a submit-only token.
func storeFailure(r *http.Request, err error) error {
	if scopeOf(r) == access.Full {
		return err
	}
	return hint.With(errors.New("sbx cannot take plans now"), "on its machine, `sbx plan list` says why")
}

// onPlan finds the plan that the path names. `last` is none, since it may change
// between two requests. A submit-only token finds only plans from the API.
func (s *Server) onPlan(act func(*http.Request, *store.Store, store.Record) (reply, error)) func(*http.Request) (reply, error) {
	return s.withStore(func(r *http.Request, plans *store.Store) (reply, error) {
		id := store.ID(r.PathValue("id"))
		record, err := plans.Get(id)
		hidden := scopeOf(r) != access.Full && (err != nil || record.Origin.Kind != store.API)
		if hidden || id == store.Last {
			return reply{}, hint.With(fmt.Errorf("%w %q", store.ErrNoPlan, id), "name a plan by the ID that it got at submission")
		} else if err != nil {
			return reply{}, err
		}
		return act(r, plans, record)
	})
}

// A planRefusal is an error with the list that it is about.
type planRefusal struct {
	Error     string        `json:"error"`
	Hint      string        `json:"hint"`
	Problems  plan.Problems `json:"problems,omitempty"`
	Conflicts []string      `json:"conflicts,omitempty"`
}

// planFailure gives the store's errors their status.
func planFailure(err error) (reply, error) {
	if _, known := errors.AsType[statusError](err); known {
		return reply{}, err
	}
	if problems, is := errors.AsType[plan.Problems](err); is {
		return refusePlan(http.StatusConflict, problems), nil
	}
	if later, is := errors.AsType[*apply.Conflict](err); is {
		return reply{status: http.StatusConflict, body: planRefusal{
			Error:     units.Count(len(later.Paths), "path") + " changed since the plan was applied, so nothing was rolled back",
			Hint:      "a forced rollback goes ahead, and keeps the later edits aside",
			Conflicts: later.Paths,
		}}, nil
	}
	switch {
	case errors.Is(err, store.ErrNoPlan):
		err = notFound(err)
	case errors.Is(err, store.ErrState):
		err = conflict(err)
	case errors.Is(err, store.ErrFull):
		err = statusError{err, http.StatusTooManyRequests}
	}
	return reply{}, err
}

func refusePlan(status int, problems plan.Problems) reply {
	refusal := planRefusal{Error: problems.Error(), Problems: problems}
	for _, p := range problems {
		refusal.Hint = cmp.Or(refusal.Hint, p.Hint)
	}
	return reply{status: status, body: refusal}
}

func (s *Server) listPlans(r *http.Request, plans *store.Store) (reply, error) {
	records, err := plans.List()
	if err != nil {
		return reply{}, err
	}
	if before := store.ID(r.URL.Query().Get("before")); before != "" {
		end := slices.IndexFunc(records, func(record store.Record) bool { return record.ID == before })
		if end < 0 {
			return reply{}, badRequest(hint.With(fmt.Errorf("before: %w %q", store.ErrNoPlan, before), "give the `next` of the last page"))
		}
		records = records[:end]
	}
	page := struct {
		Plans []listedPlan `json:"plans"`
		Next  store.ID     `json:"next"`
	}{}
	if older := len(records) - plansPerPage; older > 0 {
		records, page.Next = records[older:], records[older].ID
	}
	slices.Reverse(records)
	page.Plans = s.listedPlans(records)
	return ok(page), nil
}

func (s *Server) submitPlan(r *http.Request, plans *store.Store) (reply, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return reply{}, badRequest(fmt.Errorf("reading the plan: %w", err))
	}
	record, err := plans.Submit(bytes.NewReader(body), store.Origin{Kind: store.API})
	if problems, is := errors.AsType[plan.Problems](err); is {
		return refusePlan(http.StatusBadRequest, problems), nil
	} else if err != nil {
		return reply{}, err
	}
	if err := s.announcePlan(context.WithoutCancel(r.Context()), plans, record); err != nil {
		logNotice(err.Error()) // the plan is kept all the same
	}
	review, err := plans.Review(record.ID)
	if err != nil {
		return reply{}, err
	}
	verdict, err := review.Verdict()
	if err != nil { // a worker or a person has been quicker
		verdict = store.Verdict{RecordJSON: review.JSON(), Valid: record.Problems == 0, Problems: plan.Problems{}}
	}
	return reply{status: http.StatusCreated, body: verdict}, nil
}

// announcePlan notifies the user of a new plan, unless an earlier one from the API
// is pending: an agent must not be able to flood them with notifications.
func (s *Server) announcePlan(ctx context.Context, plans *store.Store, record store.Record) error {
	if !notify.Wanted(s.Settings, notify.Plan) {
		return nil
	}
	if first, err := plans.IsFirstPendingFromAPI(record); !first {
		return err
	}
	return notify.Send(ctx, s.Paths, s.Settings, os.Getenv, notify.Message{
		Event: notify.Plan,
		Title: "sbx: a plan waits",
		Text:  fmt.Sprintf("Plan %s came by the API, with %s.", record.ID, units.Count(record.Totals.Operations, "operation")),
		Page:  "#/plans/" + string(record.ID),
	})
}

func showPlan(r *http.Request, plans *store.Store, record store.Record) (reply, error) {
	given := cmp.Or(r.URL.Query().Get("full"), "false")
	full, err := strconv.ParseBool(given)
	if err != nil {
		return reply{}, badRequest(fmt.Errorf("full is %q, but must be true or false", given))
	}
	review, err := plans.Review(record.ID)
	if err != nil {
		return reply{}, err
	}
	if scopeOf(r) != access.Full {
		return ok(review.ShowAlone(full)), nil
	}
	shown, err := review.Show(full)
	return ok(struct {
		store.Shown
		Changes string              `json:"changes"`
		Counts  map[show.Effect]int `json:"counts"`
	}{shown, shown.Summary.Total(), shown.Summary.Counts()}), err
}

func validatePlan(r *http.Request, plans *store.Store, record store.Record) (reply, error) {
	validate := plans.Validate
	if scopeOf(r) != access.Full {
		validate = plans.Review // with no event, or it could fill the log
	}
	review, err := validate(record.ID)
	if err != nil {
		return reply{}, err
	}
	verdict, err := review.Verdict()
	return ok(verdict), err
}
