package web

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/report"
	"sbx/internal/rules"
	"sbx/internal/tighten"
	"sbx/internal/web/access"
)

const rulesPerPage = 50

// caches keep what is slow to work out about the allowlists.
type caches struct {
	reports   asyncCache[*report.Report]
	usage     asyncCache[listUsage]
	proposals asyncCache[*tighten.Proposal]
}

func (s *Server) ruleRoutes() []route {
	return []route{
		{pattern: "GET /rules", needs: access.Full, handle: s.listRules},
		{pattern: "POST /rules", needs: access.Full, handle: s.addRule},
		{pattern: "POST /rules/remove", needs: access.Full, handle: s.removeRule},
		{pattern: "GET /rules/undo", needs: access.Full, handle: s.showUndo},
		{pattern: "POST /rules/undo", needs: access.Full, handle: s.undoRules},
		{pattern: "GET /tighten", needs: access.Full, handle: s.showProposal},
		{pattern: "POST /tighten/apply", needs: access.Full, handle: s.applyProposal},
	}
}

// listUsage is the use of a list's rules, and of all that it includes.
type listUsage struct {
	rules.Usage
	notices []string
}

type ruleRow struct {
	*rules.RuleJSON
	Scope    string    `json:"scope"`
	Expired  bool      `json:"expired,omitempty"`
	Requests int       `json:"requests"`
	LastUsed time.Time `json:"last_used,omitzero"`
}

type rulePage struct {
	Ready   bool      `json:"ready"`
	List    string    `json:"list"`
	Lists   []string  `json:"lists"`
	Total   int       `json:"total"` // of the rules that match
	Offset  int       `json:"offset"`
	Limit   int       `json:"limit"`
	UseDays int       `json:"use_days"`
	Rules   []ruleRow `json:"rules"`
	Notices []string  `json:"notices"`
}

func ruleList(name string) string {
	return cmp.Or(strings.TrimSuffix(name, ".toml"), allowlists.DefaultList)
}

func (s *Server) readUsage(list string) (listUsage, error) {
	set, err := rules.LoadList(s.Paths, list)
	if err != nil {
		return listUsage{}, badRequest(err)
	}
	usage, err := rules.ReadUsage(s.DB, list, set, time.Now().Add(-rules.UseWindow))
	return listUsage{usage, append([]string{}, set.Notices()...)}, err
}

func (s *Server) listRules(r *http.Request) (reply, error) {
	query := r.URL.Query()
	offset, err := strconv.Atoi(cmp.Or(query.Get("offset"), "0"))
	if err != nil || offset < 0 {
		return reply{}, badRequest(fmt.Errorf("offset: %q is not a count", query.Get("offset")))
	}
	names, err := rules.Lists(s.Paths)
	if err != nil {
		return reply{}, err
	}
	version, err := rules.Version(s.Paths)
	if err != nil {
		return reply{}, err
	}
	list := ruleList(query.Get("list"))
	usage, ready, err := s.caches.usage.get(version+list, func() (listUsage, error) { return s.readUsage(list) })
	if !ready || err != nil {
		return notReady(), err
	}
	found, total := usage.Search(query.Get("q"), offset, rulesPerPage)
	return ok(rulePage{
		Ready: true, List: list, Lists: names, Total: total, Offset: offset, Limit: rulesPerPage, UseDays: int(rules.UseWindow.Hours() / 24),
		Rules: listOf(found, newRuleRow), Notices: usage.notices[:min(len(usage.notices), rulesPerPage)],
	}), nil
}

func newRuleRow(u rules.UsedRule) ruleRow {
	return ruleRow{rules.JSON(&u.Rule), u.Rule.Scope(), u.Rule.Expired(time.Now()), u.Use.Requests, u.Use.Last.UTC()}
}
