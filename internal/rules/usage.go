package rules

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
)

// UseWindow is how far back a rule's use is counted, unless the user says otherwise.
const UseWindow = 30 * 24 * time.Hour

// A Use counts requests.
type Use struct {
	Requests int       `json:"requests"`
	Last     time.Time `json:"last,omitzero"`
}

// Add adds other to u.
func (u *Use) Add(other Use) {
	if u.Requests += other.Requests; other.Last.After(u.Last) {
		u.Last = other.Last
	}
}

// A Tally sums up requests that passed, without the tunnels around inner requests.
type Tally map[tallyKey]Use

type tallyKey struct {
	target  allowlists.Target
	guarded netip.Addr
	limits  allowlists.Requests // of the rule that decided, which is all that totals know of a method and a path
}

// Add counts u, and reports whether it had such requests.
func (t Tally) Add(u audit.Use) bool {
	if u.Verdict == allowlists.Denied || u.Target == (allowlists.Target{}) || u.Count == u.Wrappers {
		return false
	}
	key := tallyKey{u.Target, u.Guarded, u.Requests}
	sum := t[key]
	sum.Add(Use{u.Count - u.Wrappers, u.Last})
	t[key] = sum
	return true
}

// Of returns the requests that each of the allow rules covers, whichever rule decided them.
func (t Tally) Of(rules []allowlists.Rule) []Use {
	byPattern := map[allowlists.Pattern][]int{}
	for i, r := range rules {
		if !r.Deny {
			byPattern[r.Pattern] = append(byPattern[r.Pattern], i)
		}
	}
	uses := make([]Use, len(rules))
	for key, use := range t {
		for _, p := range key.patterns() {
			for _, i := range byPattern[p] {
				if rules[i].Requests.Covers(key.limits) {
					uses[i].Add(use)
				}
			}
		}
	}
	return uses
}

// patterns returns those that cover the target, or the guarded address that it led to.
func (k tallyKey) patterns() []allowlists.Pattern {
	if k.target.Port() == 0 {
		return slices.Collect(k.target.Pattern().Covers())
	}
	patterns := slices.Collect(k.target.Exactly().Covers())
	if direct, err := allowlists.ParseTarget(netip.AddrPortFrom(k.guarded.WithZone(""), k.target.Port()).String(), 0); err == nil && direct != k.target {
		patterns = slices.AppendSeq(patterns, direct.Exactly().Covers())
	}
	return patterns
}

// Usage is the rules of a list and of all that it includes, each with its use.
type Usage []UsedRule

// A UsedRule has the requests that an allow rule covers, in the runs that had its list, or
// those that a deny rule refused.
type UsedRule struct {
	Rule allowlists.Rule
	Use  Use
}

// ReadUsage counts the use of set, which is the list called name, since a time. A
// preset counts as a part of that list.
func ReadUsage(db *audit.DB, name string, set *allowlists.Set, since time.Time) (Usage, error) {
	type denyKey struct {
		list, pattern string
		limits        allowlists.Requests
	}
	scope := audit.Scope{Since: since, MergeRuns: true}
	runs, err := db.RunsIn(scope)
	if err != nil {
		return nil, err
	}
	listsOf := map[audit.RunID][]string{}
	for _, run := range runs {
		listsOf[run.ID] = run.Lists
	}
	byList, tallies, refused := map[string][]allowlists.Rule{}, map[string]Tally{}, map[denyKey]Use{}
	owner := func(r allowlists.Rule) string {
		if r.Origin.File == "" {
			return name
		}
		return r.Origin.List
	}
	for _, r := range set.Rules() {
		byList[owner(r)], tallies[owner(r)] = append(byList[owner(r)], r), nil
	}
	for list := range tallies {
		tallies[list] = Tally{}
	}
	err = db.Uses(scope, func(u audit.Use) {
		if key := (denyKey{u.Origin.List, u.Rule, u.Requests}); u.Verdict == allowlists.Denied && u.Rule != "" {
			sum := refused[key]
			sum.Add(Use{u.Count, u.Last})
			refused[key] = sum
		}
		for list, tally := range tallies {
			if slices.Contains(listsOf[u.Run], list) || u.Origin.List == list {
				tally.Add(u)
			}
		}
	})

	uses := map[string][]Use{}
	for list, rules := range byList {
		uses[list] = tallies[list].Of(rules)
	}
	var usage Usage
	for _, r := range set.Rules() {
		use := uses[owner(r)][0]
		if uses[owner(r)] = uses[owner(r)][1:]; r.Deny {
			use = refused[denyKey{r.Origin.List, r.Pattern.String(), r.Requests}]
		}
		usage = append(usage, UsedRule{r, use})
	}
	return usage, err
}

// Search returns one page of the rules that have word in their scope, list or
// reason, in any case, and how many of those there are in all.
func (u Usage) Search(word string, offset, limit int) (page Usage, total int) {
	word = strings.ToLower(strings.TrimSpace(word))
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), word) }
	for _, used := range u {
		if r := used.Rule; word == "" || has(r.Scope()) || has(r.Origin.List) || has(r.Reason) {
			if total++; total > offset && len(page) < limit {
				page = append(page, used)
			}
		}
	}
	return page, total
}
