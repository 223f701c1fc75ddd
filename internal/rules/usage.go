package rules

import (
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
)

// Usage is a set's rules, with the requests that each has decided.
type Usage struct {
	rules  []allowlists.Rule
	scopes []string // of each rule, in lower case
	uses   map[audit.RuleName]audit.RuleUse
}

// A UsedRule is a rule with the requests that it has decided.
type UsedRule struct {
	Rule allowlists.Rule
	Use  audit.RuleUse
}

// ReadUsage counts the requests that each rule of set has decided since a day.
func ReadUsage(db *audit.DB, set *allowlists.Set, since time.Time) (*Usage, error) {
	uses, err := db.RuleUses(since)
	if err != nil {
		return nil, err
	}
	u := &Usage{rules: set.Rules(), uses: uses}
	for _, r := range u.rules {
		u.scopes = append(u.scopes, strings.ToLower(r.Scope()))
	}
	return u, nil
}

// Search returns one page of the rules that have word in their scope, list or
// reason, in any case, and how many of those there are in all.
func (u *Usage) Search(word string, offset, limit int) (page []UsedRule, total int) {
	word = strings.ToLower(strings.TrimSpace(word))
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), word) }
	for i, r := range u.rules {
		if !strings.Contains(u.scopes[i], word) && !has(r.Origin.List) && !has(r.Reason) {
			continue
		}
		if total++; total > offset && len(page) < limit {
			name := audit.RuleName{List: r.Origin.List, Pattern: r.Pattern.String(), Requests: r.Requests, Deny: r.Deny}
			page = append(page, UsedRule{r, u.uses[name]})
		}
	}
	return page, total
}
