package web

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/rules"
	"sbx/internal/rules/listfile"
	"sbx/internal/web/access"
)

const rulesPerPage = 50

func (s *Server) ruleRoutes() []route {
	return []route{
		{pattern: "GET /rules", needs: access.Full, handle: s.listRules},
		{pattern: "POST /rules", needs: access.Full, handle: s.addRule},
		{pattern: "POST /rules/remove", needs: access.Full, handle: s.removeRule},
		{pattern: "POST /rules/keep", needs: access.Full, handle: s.keepRule},
		{pattern: "GET /lists", needs: access.Full, handle: s.listLists},
		{pattern: "GET /rules/history", needs: access.Full, handle: s.showHistory},
		{pattern: "GET /rules/undo", needs: access.Full, handle: s.showUndo},
		{pattern: "POST /rules/undo", needs: access.Full, handle: s.undoRules},
		{pattern: "GET /tighten", needs: access.Full, handle: s.showProposal},
		{pattern: "POST /tighten/apply", needs: access.Full, handle: s.applyProposal},
	}
}

// listUsage is the use of a list's rules, and of all that it includes.
type listUsage struct {
	rules.Usage
	notices, includes []string
}

type ruleRow struct {
	*rules.RuleJSON
	Scope    string    `json:"scope"`
	Expired  bool      `json:"expired,omitempty"`
	Requests int       `json:"requests"`
	LastUsed time.Time `json:"last_used,omitzero"`
}

type rulePage struct {
	Ready    bool      `json:"ready"`
	List     string    `json:"list"`
	Lists    []string  `json:"lists"`
	Includes []string  `json:"includes"`
	Total    int       `json:"total"` // of the rules that match
	Offset   int       `json:"offset"`
	Limit    int       `json:"limit"`
	UseDays  int       `json:"use_days"`
	Rules    []ruleRow `json:"rules"`
	Notices  []string  `json:"notices"`
}

func ruleList(name string) string {
	return cmp.Or(strings.TrimSuffix(name, ".toml"), allowlists.DefaultList)
}

func (s *Server) readUsage(list string) (listUsage, error) {
	set, err := rules.LoadList(s.Paths, list)
	if err != nil {
		return listUsage{}, badRequest(err)
	}
	includes := []string{}
	if file, err := listfile.Open(s.Paths.Lists(), list); err == nil { // a preset is no file
		includes = append(includes, file.Includes()...)
	}
	usage, err := rules.ReadUsage(s.DB, list, set, time.Now().Add(-rules.UseWindow))
	return listUsage{usage, append([]string{}, set.Notices()...), includes}, err
}

func (s *Server) listRules(r *http.Request) (reply, error) {
	query := r.URL.Query()
	offset, err := readOffset(query)
	if err != nil {
		return reply{}, err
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
		Includes: usage.includes, Rules: listOf(found, newRuleRow), Notices: usage.notices[:min(len(usage.notices), rulesPerPage)],
	}), nil
}

func newRuleRow(u rules.UsedRule) ruleRow {
	return ruleRow{rules.JSON(&u.Rule), u.Rule.Scope(), u.Rule.Expired(time.Now()), u.Use.Requests, u.Use.Last.UTC()}
}

func readOffset(query url.Values) (int, error) {
	offset, err := strconv.Atoi(cmp.Or(query.Get("offset"), "0"))
	if err != nil || offset < 0 {
		return 0, badRequest(fmt.Errorf("offset: %q is not a count", query.Get("offset")))
	}
	return offset, nil
}

// listLists reads no list, so that a broken one leaves the way to the others.
func (s *Server) listLists(*http.Request) (reply, error) {
	names, err := rules.Lists(s.Paths)
	return ok(map[string][]string{"lists": names, "presets": allowlists.Presets()}), err
}
