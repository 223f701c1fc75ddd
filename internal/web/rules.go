package web

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/report"
	"sbx/internal/tighten"
	"sbx/internal/web/access"
)

const (
	rulesPerPage = 50
	ruleUseDays  = 30
)

// ruleCaches keep what is slow to work out about the allowlists.
type ruleCaches struct {
	reports   slow[*report.Report]
	books     slow[*ruleBook]
	proposals slow[*tighten.Proposal]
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

// A ruleBook is a list with all that it includes, and the use of its rules.
type ruleBook struct {
	rules   []allowlists.Rule
	scopes  []string // of each rule
	uses    map[audit.RuleName]audit.RuleUse
	notices []string
}

type ruleRow struct {
	*report.Rule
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

// surveyLists returns the names of the lists, and a version that changes with
// any of them. It hashes their text, since two edits may leave one file time.
func (s *Server) surveyLists() (names []string, version string, err error) {
	files, err := os.ReadDir(s.Paths.Lists())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, "", err
	}
	names = []string{allowlists.DefaultList}
	sum := sha256.New()
	for _, file := range files {
		name, isList := strings.CutSuffix(file.Name(), ".toml")
		path := filepath.Join(s.Paths.Lists(), file.Name())
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || !isList || strings.HasPrefix(name, ".") {
			continue
		}
		if name != allowlists.DefaultList {
			names = append(names, name)
		}
		text, err := os.ReadFile(path) // whoever loads the list reports an error
		fmt.Fprintf(sum, "%q %v %x\n", name, err, sha256.Sum256(text))
	}
	return names, string(sum.Sum(nil)), nil
}

func (s *Server) loadList(list string) (*allowlists.Set, error) {
	return allowlists.Load(allowlists.Source{Dir: s.Paths.Lists(), Lists: []string{list}})
}

func (s *Server) readRuleBook(list string) (*ruleBook, error) {
	set, err := s.loadList(list)
	if err != nil {
		return nil, badRequest(err)
	}
	book := &ruleBook{rules: set.Rules(), notices: append([]string{}, set.Notices()...)}
	for _, rule := range book.rules {
		book.scopes = append(book.scopes, rule.Scope())
	}
	book.uses, err = s.DB.RuleUses(time.Now().AddDate(0, 0, 1-ruleUseDays))
	return book, err
}

func (s *Server) listRules(r *http.Request) (reply, error) {
	query := r.URL.Query()
	offset, err := strconv.Atoi(cmp.Or(query.Get("offset"), "0"))
	if err != nil || offset < 0 {
		return reply{}, badRequest(fmt.Errorf("offset: %q is not a count", query.Get("offset")))
	}
	names, version, err := s.surveyLists()
	if err != nil {
		return reply{}, err
	}
	list := ruleList(query.Get("list"))
	book, ready, err := s.rules.books.get(version+list, func() (*ruleBook, error) { return s.readRuleBook(list) })
	if !ready || err != nil {
		return notReady(), err
	}
	page := rulePage{
		Ready: true, List: list, Lists: names, Offset: offset, Limit: rulesPerPage, UseDays: ruleUseDays,
		Rules: []ruleRow{}, Notices: book.notices[:min(len(book.notices), rulesPerPage)],
	}
	word := strings.ToLower(strings.TrimSpace(query.Get("q")))
	for i := range book.rules {
		if !book.matches(i, word) {
			continue
		}
		if page.Total++; page.Total > offset && len(page.Rules) < rulesPerPage {
			page.Rules = append(page.Rules, book.row(i))
		}
	}
	return ok(page), nil
}

// matches takes a word in lower case.
func (b *ruleBook) matches(i int, word string) bool {
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), word) }
	return word == "" || has(b.scopes[i]) || has(b.rules[i].Origin.List) || has(b.rules[i].Reason)
}

func (b *ruleBook) row(i int) ruleRow {
	rule := &b.rules[i]
	use := b.uses[audit.RuleName{List: rule.Origin.List, Pattern: rule.Pattern.String(), Requests: rule.Requests, Deny: rule.Deny}]
	return ruleRow{report.NewRule(rule), b.scopes[i], rule.Expired(time.Now()), use.Count, use.Last.UTC()}
}
