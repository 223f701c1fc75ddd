package web

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/rules"
	"sbx/internal/text/units"
)

// maxUndoText is the largest list whose last change is spelled out.
const maxUndoText = 256 << 10

// editor returns an editor whose changes the history lists under action.
func (s *Server) editor(action string) rules.Editor {
	return rules.Editor{Paths: s.Paths, Command: "sbx serve: " + action}
}

// A ruleName names one entry of a list in a request.
type ruleName struct {
	List   string `json:"list"`
	Action string `json:"action"`
	Rule   string `json:"rule"`
}

func (n ruleName) denies() (bool, error) {
	if n.Action != "allow" && n.Action != "deny" {
		return false, badRequest(fmt.Errorf(`action: %q is neither "allow" nor "deny"`, n.Action))
	}
	return n.Action == "deny", nil
}

// parseRuleTTL returns 0 for none.
func parseRuleTTL(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	ttl, err := units.ParseDuration(text)
	if err != nil {
		return 0, badRequest(fmt.Errorf("ttl: %w", err))
	}
	return ttl, nil
}

// editReply answers an edit that ended with err.
func editReply(message string, notices []string, warnings []error, err error) (reply, error) {
	if err != nil {
		return reply{}, conflict(err)
	}
	return ok(struct {
		Message string   `json:"message"`
		Notices []string `json:"notices"`
	}{message, append(append([]string{}, notices...), listOf(warnings, error.Error)...)}), nil
}

func (s *Server) addRule(r *http.Request) (reply, error) {
	var body struct {
		ruleName
		TTL    string `json:"ttl"`
		Reason string `json:"reason"`
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	deny, err := body.denies()
	if err != nil {
		return reply{}, err
	}
	ttl, err := parseRuleTTL(body.TTL)
	if err != nil {
		return reply{}, err
	}
	rule, notices, err := allowlists.ParseRule(body.Rule, deny, allowlists.Origin{})
	if err != nil {
		return reply{}, badRequest(err)
	}
	list := ruleList(body.List)
	// A mistyped name would make a list that no run reads.
	set, err := rules.LoadList(s.Paths, list)
	if err != nil {
		return reply{}, badRequest(err)
	}
	message := fmt.Sprintf("added %q to %s.toml", body.Action+" "+rule.Scope(), list)
	if ttl > 0 {
		message += " for " + units.Duration(ttl)
	}
	rule.Reason = body.Reason
	added, err := s.editor(body.Action).Add(list, rules.Addition{Rules: []allowlists.Rule{rule}, TTL: ttl, Why: body.Reason})
	if conflicts := added.Conflicts(set, time.Now()); len(conflicts) > 0 {
		notices = append(notices, describeConflict(conflicts[0]))
	}
	return editReply(message, notices, added.Warnings, err)
}

// describeConflict leaves out the command to undo, for which the page has a button.
func describeConflict(c rules.Conflict) string {
	if c.Overridden == nil {
		return c.Text
	}
	return fmt.Sprintf("it allows every request, which lifts the limits of %q (%s)", c.Overridden.Scope(), c.Overridden.Origin)
}

func (s *Server) removeRule(r *http.Request) (reply, error) {
	var body ruleName
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	deny, err := body.denies()
	if err != nil {
		return reply{}, err
	}
	list := ruleList(body.List)
	removed, err := s.editor(body.Action+" remove").RemoveFunc(list, func(rule allowlists.Rule) bool {
		return rule.Deny == deny && rule.Scope() == body.Rule
	})
	if err == nil && len(removed.Rules) == 0 {
		return reply{}, notFound(hint.With(fmt.Errorf("%s.toml has no %s rule %q", list, body.Action, body.Rule),
			"give the list, action and scope of a rule from GET /rules"))
	}
	return editReply(fmt.Sprintf("removed %s from %s.toml", body.Rule, list), nil, removed.Warnings, err)
}

// A ruleChange is an entry of the lists' history.
type ruleChange struct {
	ID      int64     `json:"id"`
	Time    time.Time `json:"time"`
	List    string    `json:"list"`
	Command string    `json:"command"`
	Why     string    `json:"why,omitempty"`
	Lines   []string  `json:"lines,omitempty"`
}

func (s *Server) showUndo(r *http.Request) (reply, error) {
	var answer struct {
		Change *ruleChange `json:"change"`
	}
	last, err := rules.LastChange(s.Paths, s.DB, ruleList(r.URL.Query().Get("list")))
	if errors.Is(err, rules.ErrNothingToUndo) {
		return ok(answer), nil
	} else if err != nil {
		return reply{}, err
	}
	answer.Change = &ruleChange{ID: last.ID, Time: last.Time.UTC(), List: last.List, Command: last.Command, Why: last.Why}
	if max(len(last.Before), len(last.After)) <= maxUndoText {
		answer.Change.Lines = rules.ChangedLines(last)
	}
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
	last, err := rules.LastChange(s.Paths, s.DB, ruleList(body.List))
	switch {
	case errors.Is(err, rules.ErrNothingToUndo):
		return reply{}, conflict(err)
	case err != nil:
		return reply{}, err
	case last.ID != body.ID:
		return reply{}, conflict(hint.With(fmt.Errorf("change %d is not the last in %s.toml", body.ID, last.List), "look at the last change again"))
	}
	undone, err := s.editor("undo").Undo(s.DB, last)
	return editReply(fmt.Sprintf("took back the last change to %s.toml", last.List), nil, undone.Warnings, err)
}
