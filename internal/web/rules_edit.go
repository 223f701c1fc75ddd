package web

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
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
		Force  bool   `json:"force"`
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
	if _, err := rules.LoadList(s.Paths, list); err != nil {
		return reply{}, badRequest(err)
	}
	if err := refuseUnlessForced(rules.StopsAgent(rule), body.Force); err != nil {
		return reply{}, err
	}
	rule.Reason = body.Reason
	added, err := s.editor(body.Action).Add(list, rules.Addition{Rules: []allowlists.Rule{rule}, TTL: ttl, Why: body.Reason})
	if err != nil {
		return reply{}, conflict(err)
	}
	message := fmt.Sprintf("added %q to %s.toml%s", body.Action+" "+rule.Scope(), list, rules.Lifetime(added.Rules[0].New, ttl))
	if c := added.Rules[0]; ttl > 0 && c.Old != nil && c.Old.Expires.Equal(c.New.Expires) {
		message = fmt.Sprintf("%s.toml has %q already%s", list, body.Action+" "+rule.Scope(), cmp.Or(rules.Lifetime(c.New, 0), ", with no end"))
	}
	inForce, _, _ := rules.LoadWith(s.Paths, list) // the edit stands without them
	conflicts := added.Conflicts(inForce, time.Now())
	notices = append(notices, listOf(append(conflicts[:min(1, len(conflicts))], added.InOtherProjects(s.Paths, time.Now())...), describeConflict)...)
	return editReply(message, notices, added.Warnings, nil)
}

// refuseUnlessForced has the caller ask first, before a denial that stops an agent.
func refuseUnlessForced(stopsAgent string, force bool) error {
	if stopsAgent == "" || force {
		return nil
	}
	return conflict(hint.With(errors.New(stopsAgent), `to deny it all the same, add "force": true`))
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
	inForce, _, _ := rules.LoadWith(s.Paths, list) // the edit stands without them
	conflicts := rules.Removal{Rules: removed.Rules}.Conflicts(inForce, rules.ListForAnyFolder(s.Paths, list), time.Now())
	return editReply(fmt.Sprintf("removed %s from %s.toml", body.Rule, list), listOf(conflicts, describeConflict), removed.Warnings, err)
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
	return editReply("took back the last change to "+strings.Join(files, " and "), nil, warnings, err)
}
