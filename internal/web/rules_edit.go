package web

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/rules"
	"sbx/internal/text/units"
)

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

// edited is the answer to an edit of the lists.
type edited struct {
	Message string   `json:"message"`
	Notices []string `json:"notices"`
	Change  int64    `json:"change,omitempty"` // for an undo
}

// editReply answers an edit that ended with err.
func editReply(e edited, warnings []error, err error) (reply, error) {
	if err != nil {
		return reply{}, conflict(err)
	}
	e.Notices = append(listOf(warnings, error.Error), e.Notices...)
	return ok(e), nil
}

func (n ruleName) matches(rule allowlists.Rule) bool {
	return rules.Action(rule) == n.Action && rule.Scope() == n.Rule
}

func (n ruleName) missing() error {
	return notFound(hint.With(fmt.Errorf("%s.toml has no %s rule %q", ruleList(n.List), n.Action, n.Rule), "give the list, action and scope of a rule from GET /rules"))
}

// conflictsOf gives the first of an addition's conflicts, and those in other projects.
func (s *Server) conflictsOf(list string, added rules.Added) []string {
	inForce, _, _ := rules.LoadWith(s.Paths, list) // the edit stands without them
	conflicts := added.Conflicts(inForce, time.Now())
	return listOf(append(conflicts[:min(1, len(conflicts))], added.InOtherProjects(s.Paths, time.Now())...), describeConflict)
}

func (s *Server) addPreset(list, preset string) (reply, error) {
	added, err := s.editor("allow").Add(list, rules.Addition{Presets: []string{preset}})
	if err != nil {
		return reply{}, badRequest(err)
	}
	return editReply(edited{fmt.Sprintf("allowed @%s in %s.toml", preset, list), s.conflictsOf(list, added), added.Change.ID}, added.Warnings, nil)
}

// keepRule extends or pins a rule, and leaves the rest of it as it is.
func (s *Server) keepRule(r *http.Request) (reply, error) {
	var body struct {
		ruleName
		TTL       string `json:"ttl"`
		Permanent bool   `json:"permanent"`
		Pin       bool   `json:"pin"`
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	ttl, err := parseRuleTTL(body.TTL)
	if err != nil {
		return reply{}, err
	}
	list := ruleList(body.List)
	kept, err := s.editor("keep").Update(list, body.matches, func(rule *allowlists.Rule) {
		if until := rules.Expiry(ttl); body.Permanent {
			rule.Expires = time.Time{}
		} else if !rule.Expires.IsZero() && until.After(rule.Expires) {
			rule.Expires = until
		}
		rule.Pinned = body.Pin
	})
	if err != nil {
		return reply{}, conflict(err)
	} else if len(kept.Rules) == 0 {
		return reply{}, body.missing()
	}
	message := fmt.Sprintf("%s stays in %s.toml%s", body.Rule, list, cmp.Or(rules.Lifetime(kept.Rules[0].New, ttl), ", with no end"))
	if body.Pin {
		message += ", and tighten leaves it alone"
	}
	return editReply(edited{message, s.conflictsOf(list, kept), kept.Change.ID}, kept.Warnings, nil)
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
	list := ruleList(body.List)
	// A mistyped name would make a list that no run reads.
	if _, err := rules.LoadList(s.Paths, list); err != nil {
		return reply{}, badRequest(err)
	}
	if preset, is := strings.CutPrefix(strings.TrimSpace(body.Rule), "@"); is && (deny || ttl != 0) {
		return reply{}, badRequest(errors.New("a preset can only be allowed, and takes no ttl"))
	} else if is {
		return s.addPreset(list, preset)
	}
	rule, notices, err := allowlists.ParseRule(body.Rule, deny, allowlists.Origin{})
	if err != nil {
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
	return editReply(edited{message, append(notices, s.conflictsOf(list, added)...), added.Change.ID}, added.Warnings, nil)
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
	if _, err := body.denies(); err != nil {
		return reply{}, err
	}
	list, editor := ruleList(body.List), s.editor(body.Action+" remove")
	var removal rules.Removal
	var removed rules.Removed
	var err error
	if preset, is := strings.CutPrefix(body.Rule, "@"); is {
		removal.Presets = []string{preset}
		removed, err = editor.Remove(list, removal)
	} else if removed, err = editor.RemoveFunc(list, body.matches); err == nil && len(removed.Rules) == 0 {
		return reply{}, body.missing()
	}
	removal.Rules = removed.Rules
	inForce, _, _ := rules.LoadWith(s.Paths, list) // the edit stands without them
	notices := listOf(removal.Conflicts(inForce, rules.ListForAnyFolder(s.Paths, list), time.Now()), describeConflict)
	return editReply(edited{fmt.Sprintf("removed %s from %s.toml", body.Rule, list), notices, removed.Change.ID}, removed.Warnings, err)
}
