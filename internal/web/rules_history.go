package web

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"sbx/internal/audit"
	"sbx/internal/hint"
	"sbx/internal/rules"
)

const (
	maxUndoText    = 256 << 10 // the largest list whose changes are spelled out
	changesPerPage = 20
)

// A ruleChange is an entry of the lists' history.
type ruleChange struct {
	ID      int64     `json:"id"`
	Time    time.Time `json:"time"`
	List    string    `json:"list"`
	Command string    `json:"command"`
	Why     string    `json:"why,omitempty"`
	Lines   []string  `json:"lines,omitempty"`
}

func newRuleChange(c audit.ListChange) ruleChange {
	shown := ruleChange{ID: c.ID, Time: c.Time.UTC(), List: c.List, Command: c.Command, Why: c.Why}
	if max(len(c.Before), len(c.After)) <= maxUndoText {
		shown.Lines = rules.ChangedLines(c)
	}
	return shown
}

func (s *Server) showUndo(r *http.Request) (reply, error) {
	action, err := rules.LastAction(s.Paths, s.DB, strings.TrimSuffix(r.URL.Query().Get("list"), ".toml"))
	answer := struct {
		Change  *ruleChange  `json:"change"`
		Changes []ruleChange `json:"changes"`
	}{Changes: listOf(action, newRuleChange)}
	if errors.Is(err, rules.ErrNothingToUndo) {
		return ok(answer), nil
	} else if err != nil {
		return reply{}, err
	}
	answer.Change = &answer.Changes[0]
	return ok(answer), nil
}

func (s *Server) undoRules(r *http.Request) (reply, error) {
	var body struct {
		List string `json:"list"`
		ID   int64  `json:"id"`
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	if body.ID == 0 {
		return reply{}, badRequest(hint.With(errors.New("id is needed"), "GET /rules/undo gives the change to undo"))
	}
	action, err := rules.LastAction(s.Paths, s.DB, strings.TrimSuffix(body.List, ".toml"))
	switch {
	case errors.Is(err, rules.ErrNothingToUndo):
		return reply{}, conflict(err)
	case err != nil:
		return reply{}, err
	case action[0].ID != body.ID:
		return reply{}, conflict(hint.With(fmt.Errorf("change %d is not the last: %s.toml has a later one", body.ID, action[0].List), "look at the last change again"))
	}
	warnings, err := s.editor("undo").Undo(s.DB, action)
	files := slices.Compact(listOf(action, func(c audit.ListChange) string { return c.List + ".toml" }))
	return editReply(edited{Message: "took back the last change to " + strings.Join(files, " and ")}, warnings, err)
}

func (s *Server) showHistory(r *http.Request) (reply, error) {
	offset, err := readOffset(r.URL.Query())
	if err != nil {
		return reply{}, err
	}
	all, err := rules.History(s.Paths, s.DB)
	if err != nil {
		return reply{}, err
	}
	list := ruleList(r.URL.Query().Get("list"))
	all = slices.DeleteFunc(all, func(c audit.ListChange) bool { return c.List != list })
	slices.Reverse(all)
	page := all[min(offset, len(all)):]
	page = page[:min(len(page), changesPerPage)]
	for i, c := range page {
		if page[i], err = s.DB.ListChange(c.ID); err != nil {
			return reply{}, err
		}
	}
	return ok(struct {
		Changes []ruleChange `json:"changes"`
		Total   int          `json:"total"`
		Limit   int          `json:"limit"`
	}{listOf(page, newRuleChange), len(all), changesPerPage}), nil
}
