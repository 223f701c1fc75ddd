package web

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/rules"
	"sbx/internal/rules/advice"
	"sbx/internal/text/units"
)

const (
	// ruleCommand and a verb stand in the history for each change made here.
	ruleCommand = "sbx serve: "

	// maxUndoText is the largest list whose last change is spelled out.
	maxUndoText = 256 << 10
)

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

// warnings collects the notices of an edit.
type warnings []string

func (w *warnings) add(err error) { *w = append(*w, err.Error()) }

// ruleEdited answers an edit that ended with err.
func ruleEdited(message string, notices []string, err error) (reply, error) {
	if err != nil {
		return reply{}, conflict(err)
	}
	return ok(struct {
		Message string   `json:"message"`
		Notices []string `json:"notices"`
	}{message, append([]string{}, notices...)}), nil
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
	set, err := s.loadList(list)
	if err != nil {
		return reply{}, badRequest(err)
	}
	message := fmt.Sprintf("added %q to %s.toml", body.Action+" "+rule.Scope(), list)
	if rule.Reason = body.Reason; ttl > 0 {
		rule.Expires = time.Now().Add(ttl + time.Second).Truncate(time.Second)
		message += " for " + units.Duration(ttl)
	}
	warned := warnings(append(notices, ruleClashes(set, rule)...))
	err = rules.Edit(s.Paths, list, rules.Cause{Command: ruleCommand + body.Action, Why: body.Reason}, warned.add, func(e *allowlists.Editor) error {
		_, err := e.Put(rule)
		return err
	})
	return ruleEdited(message, warned, err)
}

// ruleClashes says how the rules in set bear on a new allow rule.
func ruleClashes(set *allowlists.Set, rule allowlists.Rule) []string {
	if rule.Deny {
		return nil
	}
	now := time.Now()
	if d := set.Coverage(rule.Pattern, now); d.Reason == allowlists.ReasonDenied {
		return []string{fmt.Sprintf("%s stays denied: %s", rule.Pattern, advice.Overruling(d.Rule))}
	}
	if lifted := advice.LimitsOf(set.Rules(), now).LiftedBy(rule.Pattern); lifted != nil {
		return []string{fmt.Sprintf("it allows every request, which lifts the limits of %q (%s)", lifted.Scope(), lifted.Origin)}
	}
	return nil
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
	var removed []allowlists.Rule
	var warned warnings
	err = rules.Edit(s.Paths, list, rules.Cause{Command: ruleCommand + body.Action + " remove"}, warned.add, func(e *allowlists.Editor) (err error) {
		removed, err = e.Remove(func(rule allowlists.Rule) bool { return rule.Deny == deny && rule.Scope() == body.Rule })
		return err
	})
	if err == nil && len(removed) == 0 {
		return reply{}, notFound(hint.With(fmt.Errorf("%s.toml has no %s rule %q", list, body.Action, body.Rule),
			"give the list, action and scope of a rule from GET /rules"))
	}
	return ruleEdited(fmt.Sprintf("removed %s from %s.toml", body.Rule, list), warned, err)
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
	last, err := rules.LastStanding(s.Paths, s.DB, ruleList(r.URL.Query().Get("list")))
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
	last, err := rules.LastStanding(s.Paths, s.DB, ruleList(body.List))
	switch {
	case errors.Is(err, rules.ErrNothingToUndo):
		return reply{}, conflict(err)
	case err != nil:
		return reply{}, err
	case last.ID != body.ID:
		return reply{}, conflict(hint.With(fmt.Errorf("change %d is not the last in %s.toml", body.ID, last.List), "look at the last change again"))
	}
	var warned warnings
	err = rules.UndoChange(s.Paths, s.DB, last, ruleCommand+"undo", warned.add)
	return ruleEdited(fmt.Sprintf("took back the last change to %s.toml", last.List), warned, err)
}
