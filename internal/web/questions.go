package web

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/ask"
	"sbx/internal/audit"
	"sbx/internal/hint"
	"sbx/internal/text/units"
	"sbx/internal/web/access"
)

func (s *Server) questionRoutes() []route {
	answer := func(approve bool) func(*http.Request) (reply, error) {
		return func(r *http.Request) (reply, error) { return s.answerQuestion(r, approve) }
	}
	return []route{
		{pattern: "GET /questions", needs: access.Full, handle: s.listQuestions},
		{pattern: "POST /questions/{id}/approve", needs: access.Full, handle: answer(true)},
		{pattern: "POST /questions/{id}/deny", needs: access.Full, handle: answer(false)},
	}
}

func (s *Server) listQuestions(*http.Request) (reply, error) {
	waiting, err := s.DB.WaitingQuestions()
	return ok(map[string][]question{"questions": listOf(waiting, s.describeQuestion)}), err
}

// A question comes with what tells its run from others.
type question struct {
	ask.QuestionJSON
	Project string `json:"project"`
	RunName string `json:"run_name"`
}

func (s *Server) describeQuestion(q audit.Question) question {
	run, _ := s.DB.Run(q.Run) // it can be answered without
	return question{ask.JSON(q), run.Project, run.Name}
}

func (s *Server) answerQuestion(r *http.Request, approve bool) (reply, error) {
	var body struct {
		For   string `json:"for"`
		Force bool   `json:"force"`
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	answer, err := parseAnswer(body.For, approve)
	if err != nil {
		return reply{}, err
	}
	// A host name would also answer questions that the caller has not seen.
	id := r.PathValue("id")
	selector, err := ask.ParseSelector(id)
	if _, notNumber := strconv.ParseUint(id, 10, 63); notNumber != nil || err != nil {
		return reply{}, notFound(hint.With(fmt.Errorf("%w %q", ask.ErrUnknown, id), "name it by the id that GET /api/v1/questions gives"))
	}
	var answered []ask.Question
	var warnings []error
	questions, err := ask.Find(s.DB, selector)
	if err == nil {
		err = refuseUnlessForced(answer.StopsAgent(questions), body.Force)
	}
	if err == nil {
		answered, warnings, err = ask.Give(s.Paths, s.DB, questions, answer)
	}
	switch {
	case errors.Is(err, ask.ErrUnknown):
		return reply{}, notFound(err)
	case errors.Is(err, ask.ErrTooLate), errors.Is(err, ask.ErrNoList):
		return reply{}, conflict(err)
	case err != nil:
		return reply{}, err
	}
	message := slices.Concat(listOf(answered, answer.Describe), listOf(warnings, error.Error))
	return ok(map[string]string{"message": strings.Join(message, "; ")}), nil
}

// parseAnswer reads how long an answer holds: "once", "run", "always" or a duration.
func parseAnswer(span string, approve bool) (ask.Answer, error) {
	switch span {
	case "", "once":
		return ask.Answer{Approve: approve, Span: ask.Once}, nil
	case "run":
		return ask.Answer{Approve: approve, Span: ask.ForRun}, nil
	case "always":
		return ask.Answer{Approve: approve, Span: ask.Listed}, nil
	}
	ttl, err := units.ParseDuration(span)
	if err != nil {
		return ask.Answer{}, badRequest(hint.With(fmt.Errorf("for: %w", err), `give "once", "run", "always" or a duration such as "2h"`))
	}
	return ask.Answer{Approve: approve, Span: ask.Listed, TTL: ttl}, nil
}
